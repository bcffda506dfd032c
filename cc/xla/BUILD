load("//bazel:cuda.bzl", "if_cuda")
load("//bazel:rules.bzl", "TENSORFLOW_COPTS", "scan_library")

# The handlers see the FFI headers and the kernels, and nothing of TensorFlow.
scan_library(
    name = "handlers",
    srcs = [
        "handler.cc",
        "host_handler.cc",
    ] + if_cuda(["cuda_handler.cc"]),
    hdrs = ["handler.h"],
    deps = [
        "//cc/core",
        "//cc/cpu",
        "//cc/cuda:interface",
        "@tensorflow//:ffi",
    ],
)

scan_library(
    name = "xla",
    srcs = [
        "lowering.cc",
        "padding.cc",
        "padding.h",
    ],
    copts = TENSORFLOW_COPTS,
    local_defines = if_cuda(["KS_CUDA"]),
    visibility = [
        "//tests/stand_in:__pkg__",
        "//tf_ops:__pkg__",
    ],
    deps = [
        ":handlers",
        "//cc/cpu",
        "//cc/cuda:interface",
        "//cc/ops:glue",
        "@tensorflow",
    ],
    alwayslink = True,
)
