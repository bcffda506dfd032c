"""Repositories for what the build finds on the machine, or fetches."""

def _run_python(ctx, *arguments):
    """Runs $PYTHON_BIN_PATH, else the checkout's .venv, else python3; returns what it prints."""
    venv = ctx.workspace_root.get_child(".venv/bin/python")
    python = ctx.getenv("PYTHON_BIN_PATH") or (venv if venv.exists else "python3")
    result = ctx.execute([python] + list(arguments), timeout = 3600, working_directory = str(ctx.workspace_root))
    if result.return_code != 0:
        fail("%s\n(Python was %s. Run `make setup`, or set PYTHON_BIN_PATH.)" % (result.stderr, python))
    return result.stdout.strip()

def _run_module(ctx, name, *arguments):
    return _run_python(ctx, "-m", "bazel." + name, *arguments)

def _framework_repository(ctx):
    package = ctx.path(ctx.getenv("KERAS_SCAN_%s_PATH" % ctx.name.upper()) or _run_python(
        ctx,
        "-c",
        "import importlib.util, sys; spec = importlib.util.find_spec('%s');" % ctx.name +
        "print(spec.submodule_search_locations[0]) if spec else sys.exit('%s is not installed.')" % ctx.name,
    ))
    for name in ["include"] + ctx.attr.libraries:
        ctx.symlink(package.get_child(name), name)
    ctx.symlink(Label("//bazel:%s.BUILD" % ctx.name), "BUILD")

framework_repository = repository_rule(
    implementation = _framework_repository,
    doc = "The headers and libraries of the installed Python package of this name.",
    attrs = {"libraries": attr.string_list()},
    local = True,
)

def _cuda_repository(ctx):
    # Reading these makes Bazel look for the toolkit again when they change.
    ctx.getenv("CXX")
    ctx.getenv("KERAS_SCAN_CUDA")
    ctx.getenv("KERAS_SCAN_CUDA_ARCHITECTURES")
    toolkit = json.decode(
        ctx.getenv("KERAS_SCAN_CUDA_TOOLKIT") or _run_module(ctx, "cuda_toolkit"),
    )
    ctx.file("toolkit.bzl", "TOOLKIT = %r\n" % toolkit)
    if toolkit:
        ctx.symlink(toolkit["runtime"], "libcudart_static.a")
    ctx.symlink(Label("//bazel:cuda.BUILD"), "BUILD")

cuda_repository = repository_rule(
    implementation = _cuda_repository,
    doc = "The CUDA toolkit that cuda_toolkit.py chooses. TOOLKIT is None if there is none.",
    local = True,
)

# The instructions that cc/cpu/simd.cc asks for.
_AVX2 = ["avx2", "bmi1", "bmi2", "fma"]
_AVX512 = ["avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"]

def _simd_targets(ctx):
    """Oldest first. Of a function that several targets define, the linker keeps the first."""
    setting = ctx.getenv("KERAS_SCAN_SIMD_TARGETS") or "native"
    if setting not in ("all", "native"):
        fail("KERAS_SCAN_SIMD_TARGETS must be 'native' or 'all'. Received: %r" % setting)
    if setting == "all" and ctx.os.arch == "amd64":
        return ["Baseline", "Avx2", "Avx512"]
    flags = ctx.execute(["grep", "-m1", "^flags", "/proc/cpuinfo"]).stdout.strip().split(" ")
    if not all([flag in flags for flag in _AVX2]):
        return ["Baseline"]

    # A CPU with AVX-512 runs small calls with AVX2.
    return ["Avx2", "Avx512"] if all([flag in flags for flag in _AVX512]) else ["Avx2"]

def _simd_repository(ctx):
    ctx.file("targets.bzl", "SIMD_TARGETS = %r\n" % _simd_targets(ctx))
    ctx.file("BUILD")

simd_repository = repository_rule(
    implementation = _simd_repository,
    doc = "The SIMD targets to build: those that this machine would use, or all of them.",
    local = True,
)

def _highway_repository(ctx):
    prefix = ctx.path(ctx.getenv("KERAS_SCAN_HIGHWAY") or _run_module(ctx, "conda", "highway"))
    ctx.symlink(prefix.get_child("include/hwy"), "include/hwy")
    ctx.symlink(Label("//bazel:highway.BUILD"), "BUILD")

highway_repository = repository_rule(
    implementation = _highway_repository,
    doc = "Highway's headers, from conda-forge unless KERAS_SCAN_HIGHWAY names another prefix.",
    local = True,
)

def _gtest_repository(ctx):
    prefix = ctx.path(_run_module(ctx, "conda", "gtest"))
    ctx.symlink(prefix.get_child("include"), "include")
    ctx.template("BUILD", Label("//bazel:gtest.BUILD"), {"%{prefix}": str(prefix)})

gtest_repository = repository_rule(
    implementation = _gtest_repository,
    doc = "GoogleTest from conda-forge, fetched only when a test is built.",
    local = True,
)
