load("//bazel:cuda.bzl", "if_cuda")
load("//bazel:rules.bzl", "TENSORFLOW_COPTS", "scan_library")

scan_library(
    name = "glue",
    srcs = ["glue.cc"],
    hdrs = [
        "device_kernel.h",
        "glue.h",
        "gpu_device.h",
    ],
    copts = TENSORFLOW_COPTS,
    visibility = [
        "//cc/xla:__pkg__",
        "//tests/emulator:__pkg__",
    ],
    deps = [
        "//cc/core",
        "//cc/cuda:interface",
        "@tensorflow",
    ],
)

scan_library(
    name = "ops",
    srcs = [
        "cpu_kernels.cc",
        "library_info.cc",
        "op_defs.cc",
    ] + if_cuda(["gpu_kernels.cc"]),
    copts = TENSORFLOW_COPTS,
    visibility = [
        "//tests/stand_in:__pkg__",
        "//tf_ops:__pkg__",
    ],
    deps = [
        ":glue",
        "//cc/cpu",
        "@tensorflow",
    ],
    alwayslink = True,
)
