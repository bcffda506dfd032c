"""Compiles CUDA sources with the toolkit that cuda_toolkit.py chose, and for the emulator."""

load("@cuda//:toolkit.bzl", "TOOLKIT")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":nvcc_flags.bzl", "nvcc_flags")
load(":rules.bzl", "scan_library")
load(":sanitizers.bzl", "without_sanitizers")

HAS_CUDA = TOOLKIT != None
NEEDS_CUDA = [] if HAS_CUDA else ["@platforms//:incompatible"]

def _cuda_object(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    headers = [library[CcInfo].compilation_context.headers for library in ctx.attr.headers]

    # The report of registers and spills is kept for a test to read.
    report = ctx.actions.declare_file(ctx.label.name + ".ptxas.txt")
    ctx.actions.run_shell(
        command = """nvcc=$1 report=$2; shift 2
            "$nvcc" -Xptxas=-v "$@" 2>"$report"; status=$?
            grep -v -e '^ptxas info' -e 'bytes stack frame' "$report" >&2; exit $status""",
        arguments = [TOOLKIT["nvcc"], report.path, "-c", ctx.file.src.path, "-o", output.path] + nvcc_flags(TOOLKIT),
        inputs = depset([ctx.file.src], transitive = headers),
        outputs = [output, report],
        env = {"CUDA_VERSION": TOOLKIT["version"]},  # Part of the key in the disk cache.
        mnemonic = "CudaCompile",
        progress_message = "Compiling %s with nvcc" % ctx.file.src.short_path,
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output])), OutputGroupInfo(report = depset([report]))]

cuda_object = rule(
    implementation = _cuda_object,
    cfg = without_sanitizers,  # nvcc takes none of those flags, so one object serves every build.
    attrs = {
        "headers": attr.label_list(providers = [CcInfo]),
        "src": attr.label(allow_single_file = [".cu"], mandatory = True),
    },
)

def cuda_library(name, srcs, headers, deps = [], cuda_deps = [], visibility = None):
    """Defines `name` by nvcc, `name_emulated` from the same sources as C++, and `name_reports`.

    Args:
        name: The library's name.
        srcs: Its .cu files.
        headers: Libraries of all the headers that those include.
        deps: Other C++ libraries to link.
        cuda_deps: Other CUDA libraries, of which each form links the same form.
        visibility: Of all three targets.
    """
    objects = [source + ".object" for source in srcs]
    for source, target in zip(srcs, objects):
        cuda_object(name = target, src = source, headers = headers, target_compatible_with = NEEDS_CUDA)
    scan_library(
        name = name,
        srcs = objects,
        visibility = visibility,
        deps = deps + cuda_deps + ["@cuda//:static_runtime"],
        alwayslink = True,
    )
    native.filegroup(name = name + "_own_reports", srcs = objects, output_group = "report")
    native.filegroup(
        name = name + "_reports",
        srcs = [name + "_own_reports"] + [library + "_reports" for library in cuda_deps],
        visibility = visibility,
    )
    scan_library(
        name = name + "_emulated",
        testonly = True,
        srcs = srcs,
        copts = ["-xc++", "-O1", "-fno-strict-aliasing"],
        local_defines = ["KS_LET_COMPILER_INLINE"],
        visibility = visibility,
        deps = headers + deps + [library + "_emulated" for library in cuda_deps] + ["//tests/emulator:headers"],
        alwayslink = True,
    )
