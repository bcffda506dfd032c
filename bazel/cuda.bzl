"""Compiles CUDA sources with the toolkit that cuda_toolkit.py chose."""

load("@cuda//:toolkit.bzl", "TOOLKIT")
load(":sanitizers.bzl", "without_sanitizers")

HAS_CUDA = TOOLKIT != None

def if_cuda(items):
    return items if HAS_CUDA else []

def _cuda_object(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    architectures = TOOLKIT["architectures"]
    arguments = ctx.actions.args()
    arguments.add_all(["-c", ctx.file.src, "-o", output, "-I.", "-ccbin", TOOLKIT["compiler"]])
    arguments.add_all(["-std=c++17", "-O3", "-DNDEBUG", "-Xcompiler=-fPIC,-Wall,-Wextra"])
    arguments.add_all(["--fmad=false", "-Xfatbin=-compress-all", "-Wno-deprecated-gpu-targets"])
    arguments.add_all(TOOLKIT["flags"])
    arguments.add_all(ctx.attr.defines, format_each = "-D%s")
    arguments.add_all(["-gencode=arch=compute_%d,code=sm_%d" % (n, n) for n in architectures])

    # Any newer GPU can compile the PTX of the oldest architecture.
    arguments.add("-gencode=arch=compute_{0},code=compute_{0}".format(architectures[0]))

    # The report of registers and spills is kept for a test to read.
    report = ctx.actions.declare_file(ctx.label.name + ".ptxas.txt")
    ctx.actions.run_shell(
        command = """nvcc=$1 report=$2; shift 2
            "$nvcc" -Xptxas=-v "$@" 2>"$report"; status=$?
            grep -v -e '^ptxas info' -e 'bytes stack frame' "$report" >&2; exit $status""",
        arguments = [TOOLKIT["nvcc"], report.path, arguments],
        inputs = depset([ctx.file.src] + ctx.files.hdrs),
        outputs = [output, report],
        mnemonic = "CudaCompile",
        progress_message = "Compiling %{label} with nvcc",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output])), OutputGroupInfo(report = depset([report]))]

cuda_object = rule(
    implementation = _cuda_object,
    cfg = without_sanitizers,  # nvcc takes none of those flags, so one object serves every build.
    attrs = {
        "defines": attr.string_list(),
        "hdrs": attr.label_list(allow_files = True),
        "src": attr.label(allow_single_file = [".cu"], mandatory = True),
    },
)
