load("//bazel:rules.bzl", "scan_shared_library")

# The handlers alone. JAX refuses any that were compiled against a newer FFI than its own, as
# TensorFlow's may be. It is installed in _jax_ops.
scan_shared_library(
    name = "binding.so",
    srcs = [
        "//cc/capi:libkeras_scan.so",
        "//cc/xla:sources",
    ],
    additional_linker_inputs = ["//cc/capi:exports.lds"],
    linkopts = [
        "-Wl,--no-undefined",
        "-Wl,--version-script=$(location //cc/capi:exports.lds)",
        "-Wl,-rpath,$$ORIGIN/../_keras_scan",
    ],
    tags = ["manual"],  # So that `//...` needs no JAX.
    deps = [
        "//cc/capi:interface",
        "@jaxlib//:ffi",
    ],
)
