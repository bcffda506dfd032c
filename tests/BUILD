load("//bazel:sanitizers.bzl", "sanitized_library")

# What the Python tests read from bazel-bin, beside //tests/emulator:emulated_kernels.so.

sanitized_library(
    name = "native_with_sanitizers.so",
    sanitizers = "address,undefined",
    target = "//tf_ops:_native.so",
)

genrule(
    name = "ptxas_report",
    srcs = ["//cc/cuda:ptxas_reports"],
    outs = ["ptxas.txt"],
    cmd = "cat /dev/null $(SRCS) > $@",
)
