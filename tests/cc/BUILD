load("//bazel:cuda.bzl", "cuda_object", "if_cuda")
load("//bazel:rules.bzl", "scan_library", "scan_test")
load("//bazel:sanitizers.bzl", "sanitized_test")

package(default_testonly = True)

# The same tests judge every device.
scan_library(
    name = "device_tests",
    srcs = [
        "array.h",
        "reference.cc",
        "scan_case.cc",
        "scan_case.h",
        "scan_test.cc",
        "selection_test.cc",
    ],
    hdrs = ["device.h"],
    deps = [
        "//cc/core",
        "//tests/emulator:small_float",
        "@gtest",
    ],
    alwayslink = True,
)

scan_test(
    name = "cpu_test",
    srcs = ["cpu_device.cc"],
    deps = [
        ":device_tests",
        "//cc/cpu",
    ],
)

sanitized_test(
    name = "cpu_asan_test",
    timeout = "long",
    sanitizers = "address,undefined",
    shard_count = 2,
    target = ":cpu_test",
)

scan_test(
    name = "cuda_test",
    srcs = [
        "cuda_limits.cc",
        "emulated_device.cc",
        "stream_test.cc",
    ],
    tags = ["manual"],  # It runs under the sanitizers, below.
    deps = [
        ":device_tests",
        "//tests/emulator:emulated_cuda",
    ],
)

sanitized_test(
    name = "cuda_asan_test",
    timeout = "long",
    sanitizers = "address,undefined",
    shard_count = 2,
    target = ":cuda_test",
)

sanitized_test(
    name = "cuda_tsan_test",
    timeout = "long",
    args = ["--gtest_filter=Scan.SumAndRecurrence*:Selection.SumsThe*"],
    sanitizers = "thread",
    target = ":cuda_test",
)

[
    cuda_object(
        name = name,
        src = "gpu_device.cu",
        hdrs = [
            "device.h",
            "//cc/core:headers",
            "//cc/cuda:headers",
        ],
    )
    for name in if_cuda(["gpu_device"])
]

# Always built, but run only on request: see .bazelrc.
[
    scan_test(
        name = name,
        srcs = [
            "cuda_limits.cc",
            ":gpu_device",
        ],
        tags = ["gpu"],
        deps = [
            ":device_tests",
            "//cc/cuda",
        ],
    )
    for name in if_cuda(["gpu_test"])
]

scan_test(
    name = "emulator_test",
    size = "small",
    srcs = ["emulator_test.cc"],
    deps = ["//tests/emulator"],
)
