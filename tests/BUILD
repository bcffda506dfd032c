load("//bazel:sanitizers.bzl", "sanitized_library")

# What the Python tests read from bazel-bin, beside the libraries of //tests/emulator.

sanitized_library(
    name = "sanitized_kernels.so",
    sanitizers = "address,undefined",
    target = "//cc/capi:libkeras_scan.so",
)

sanitized_library(
    name = "sanitized_binding.so",
    sanitizers = "address,undefined",
    target = "//cc/ops:binding.so",
)

genrule(
    name = "ptxas_report",
    srcs = ["//cc/kernels:cuda_reports"],
    outs = ["ptxas.txt"],
    cmd = "cat /dev/null $(SRCS) > $@",
)
