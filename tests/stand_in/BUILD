load("//bazel:cuda.bzl", "NEEDS_CUDA")
load("//bazel:rules.bzl", "scan_library", "scan_shared_library")
load("//cc/capi:library.bzl", "kernel_library")

package(default_testonly = True)

# Every CUDA function that TensorFlow may call, as a weak one that reports success.
genrule(
    name = "other_functions",
    srcs = ["@tensorflow//:libraries"],
    outs = ["other_functions.c"],
    cmd = r"""nm -D --defined-only $(SRCS) |
        sed -nE 's/.* T ((_*cuda|cu|cublas|cudnn|nccl|nvml)[A-Z]\w*).*/\1/p' | sort -u |
        sed 's/.*/__attribute__((weak)) int &(void) { return 0; }/' > $@""",
)

# The driver and all of CUDA's libraries in one.
scan_shared_library(
    name = "libcuda.so.1",
    srcs = [
        "answer.h",
        "driver.cc",
        "libraries.cc",
        "machine.cc",
        "machine.h",
        "other_functions.c",
        "properties.h",
    ],
    linkopts = [
        "-Wl,-Bsymbolic",  # TensorFlow exports stubs of the same names.
        "-Wl,-soname,libcuda.so.1",
    ],
    target_compatible_with = NEEDS_CUDA,
    deps = ["@tensorflow//:cuda_headers"],
)

scan_library(
    name = "checked_launch",
    srcs = [
        "checked_launch.cc",
        "machine.h",
        ":libcuda.so.1",
    ],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//cc/cpu",
        "//cc/kernels:headers",
    ],
    alwayslink = True,
)

# For the product's own binding to load: a library whose launcher only checks its arguments.
kernel_library(
    name = "libkeras_scan.so",
    deps = [
        ":checked_launch",
        "//cc/trial",
    ],
)
