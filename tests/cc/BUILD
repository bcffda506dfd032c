load("@rules_cc//cc:defs.bzl", "cc_test")
load("//bazel:rules.bzl", "COPTS", "scan_library", "scan_test")
load("//bazel:sanitizers.bzl", "sanitized_test", "unsanitized_library")

package(default_testonly = True)

# The same tests judge every device.
scan_library(
    name = "plain_device_tests",
    srcs = [
        "cell_case.cc",
        "cell_test.cc",
        "chain_test.cc",
        "complex_test.cc",
        "ctc_test.cc",
        "gate_test.cc",
        "mixer_case.cc",
        "mixer_test.cc",
        "reference.cc",
        "scan_case.cc",
        "scan_test.cc",
        "selection_test.cc",
    ],
    hdrs = [
        "array.h",
        "cell_case.h",
        "mixer_case.h",
        "run_op.h",
        "scan_case.h",
    ],
    deps = [
        ":device",
        "//tests/emulator:small_float",
        "@gtest",
    ],
    alwayslink = True,
)

unsanitized_library(
    name = "device_tests",
    target = ":plain_device_tests",
)

scan_library(
    name = "device",
    hdrs = ["device.h"],
    deps = ["//cc/kernels:headers"],
)

scan_test(
    name = "cpu_test",
    timeout = "long",
    srcs = ["cpu_device.cc"],
    deps = [
        ":device_tests",
        "//cc/kernels:cpu",
    ],
)

sanitized_test(
    name = "cpu_asan_test",
    timeout = "eternal",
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
        "//cc/cuda:headers",
        "//tests/emulator:emulated_cuda",
    ],
)

sanitized_test(
    name = "cuda_asan_test",
    timeout = "eternal",
    sanitizers = "address,undefined",
    shard_count = 2,
    target = ":cuda_test",
)

sanitized_test(
    name = "cuda_tsan_test",
    timeout = "eternal",
    args = ["--gtest_filter=Scan.SumAndRecurrence*:Selection.SumsThe*:Cell.AWideOneGives*:Cell.KeepsNaN*:Mixer.GivesTheSame*:Mixer.MayHave*:Mixer.ASelective*:Gate.GivesTheSame*:Chain.GivesTheSame*:Ctc.GivesTheSame*"],
    sanitizers = "thread",
    target = ":cuda_test",
)

# Always built, but run only on request: see .bazelrc.
scan_test(
    name = "gpu_test",
    srcs = [
        "cuda_limits.cc",
        "first_use_test.cc",
        "gpu_device.cc",
    ],
    tags = ["gpu"],
    deps = [
        ":device_tests",
        "//cc/cuda:headers",
        "//cc/kernels:cuda",
        "//cc/trial",
    ],
)

scan_test(
    name = "spec_test",
    size = "small",
    srcs = ["spec_test.cc"],
    deps = ["//cc/core"],
)

scan_test(
    name = "matrix_plan_test",
    size = "small",
    srcs = ["matrix_plan_test.cc"],
    deps = [
        "//cc/cuda:headers",
        "//cc/kernels:specs",
    ],
)

scan_test(
    name = "emulator_test",
    size = "small",
    srcs = ["emulator_test.cc"],
    deps = ["//tests/emulator"],
)

cc_test(
    name = "capi_test",
    size = "small",
    srcs = [
        "capi_test.c",
        "//cc/capi:libkeras_scan.so",
    ],
    copts = COPTS + ["-std=c99"],
    deps = ["//cc/capi:interface"],
)

scan_test(
    name = "simd_test",
    size = "small",
    srcs = [
        "simd_test.cc",
        "//cc/cpu:built_targets.h",
        "//cc/cpu:simd.cc",
    ],
    local_defines = ["KS_BUILT_TARGETS=Simd{-1}"],
    deps = ["//cc/cpu"],
)
