load("//bazel:rules.bzl", "scan_shared_library")

# The one library that `import tf_ops` loads.
scan_shared_library(
    name = "_native.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,--no-undefined",
    ],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    # TensorFlow exports stubs of the CUDA runtime. Ours must come first, or kernels bind to those.
    deps = [
        "//cc/kernels:cuda_if_any",
        "//cc/ops:binding",
    ],
)
