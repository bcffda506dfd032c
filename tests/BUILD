load("//bazel:rules.bzl", "scan_shared_library")
load("//bazel:sanitizers.bzl", "sanitized_library")

# What the Python tests read from bazel-bin, beside //tests/emulator:emulated_kernels.so.

sanitized_library(
    name = "native_with_sanitizers.so",
    sanitizers = "address,undefined",
    target = "//tf_ops:_native.so",
)

genrule(
    name = "ptxas_report",
    srcs = ["//cc/kernels:cuda_reports"],
    outs = ["ptxas.txt"],
    cmd = "cat /dev/null $(SRCS) > $@",
)

# CI builds with CUDA. This shows that the library links without it too.
scan_shared_library(
    name = "native_without_cuda.so",
    linkopts = ["-Wl,--no-undefined"],
    deps = [
        "//cc/kernels:no_cuda",
        "//cc/ops:binding",
    ],
)
