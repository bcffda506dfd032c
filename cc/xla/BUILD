load("//bazel:rules.bzl", "scan_library")

# The handlers see the FFI headers and the kernels, and nothing else of TensorFlow.
scan_library(
    name = "handlers",
    srcs = [
        "cuda_handler.cc",
        "handler.cc",
        "host_handler.cc",
    ],
    hdrs = ["handler.h"],
    visibility = ["//cc/ops:__pkg__"],
    deps = [
        "//cc/kernels:cpu",
        "//cc/trial",
        "@tensorflow//:ffi",
    ],
)
