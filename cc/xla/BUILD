load("//bazel:rules.bzl", "TENSORFLOW_COPTS", "scan_library")

# The handlers see the FFI headers and the kernels, and nothing else of TensorFlow.
scan_library(
    name = "handlers",
    srcs = [
        "cuda_handler.cc",
        "handler.cc",
        "host_handler.cc",
    ],
    hdrs = ["handler.h"],
    deps = [
        "//cc/kernels:cpu",
        "//cc/trial",
        "@tensorflow//:ffi",
    ],
)

# Whoever links this chooses what implements cuda::Launch.
scan_library(
    name = "bindings",
    srcs = [
        "assertion.h",
        "bindings.cc",
        "padding.h",
    ],
    copts = TENSORFLOW_COPTS,
    textual_hdrs = [
        "assertion.cc",
        "lowering.cc",
        "padding.cc",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tf_ops:__pkg__",
    ],
    deps = [
        ":handlers",
        "//cc/ops",
        "@tensorflow",
    ],
    alwayslink = True,
)
