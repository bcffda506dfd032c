load("//bazel:rules.bzl", "scan_library")

# The handlers see the FFI's headers and the C interface, and nothing else.
scan_library(
    name = "handlers",
    srcs = glob(["*.cc"]),
    hdrs = ["handler.h"],
    visibility = ["//cc/ops:__pkg__"],
    deps = [
        "//cc/capi:interface",
        "@tensorflow//:ffi",
    ],
)

filegroup(
    name = "sources",
    srcs = glob(["*.cc"]) + ["handler.h"],
    visibility = ["//cc/jax:__pkg__"],
)
