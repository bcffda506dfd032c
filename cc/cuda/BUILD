load("//bazel:cuda.bzl", "cuda_object", "if_cuda")
load("//bazel:rules.bzl", "scan_library")
load(":units.bzl", "UNITS")

exports_files(
    glob(["*.cu"]),
    visibility = ["//tests/emulator:__pkg__"],
)

filegroup(
    name = "headers",
    srcs = glob([
        "*.h",
        "*.cuh",
    ]),
    visibility = ["//tests:__subpackages__"],
)

OBJECTS = if_cuda([name + "_object" for name in UNITS])

[
    cuda_object(
        name = name + "_object",
        src = source,
        hdrs = [
            ":headers",
            "//cc/core:headers",
        ],
        defines = defines,
    )
    for name, (source, defines) in if_cuda(UNITS.items())
]

filegroup(
    name = "ptxas_reports",
    srcs = OBJECTS,
    output_group = "report",
    visibility = ["//tests:__subpackages__"],
)

# The declarations alone, so that the emulator can stand in for the kernels.
scan_library(
    name = "interface",
    hdrs = [
        "cuda.h",
        "device_plan.h",
        "tuning.h",
    ],
    visibility = [
        "//cc/ops:__pkg__",
        "//cc/xla:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//cc/core"],
)

scan_library(
    name = "cuda",
    srcs = OBJECTS,
    visibility = [
        "//tests/cc:__pkg__",
        "//tf_ops:__pkg__",
    ],
    deps = [
        ":interface",
        "@cuda//:static_runtime",
    ],
    alwayslink = True,
)
