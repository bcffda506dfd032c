load("@simd//:targets.bzl", "SIMD_TARGETS")
load("//bazel:rules.bzl", "scan_library")

package(default_visibility = [
    "//cc:__subpackages__",
    "//tests:__subpackages__",
])

exports_files(
    [
        "built_targets.h",
        "simd.cc",
    ],
    visibility = ["//tests/cc:__pkg__"],
)

FOR_EVERY_CPU = [
    "checks.h",
    "crew.h",
    "device_scheduler.h",
    "memory.h",
    "simd.h",
    "task_head_flags.h",
    "task_segments.h",
    "task_window.h",
    "threads.h",
    "tuning.h",
]

scan_library(
    name = "cpu",
    srcs = glob(
        ["*.cc"],
        exclude = ["simd.cc"],
    ),
    hdrs = FOR_EVERY_CPU,
    deps = [
        "//cc/core",
        "@highway",
    ],
)

# Apart from the rest, so that another choice of targets compiles no kernel again.
scan_library(
    name = "built_targets",
    srcs = ["simd.cc"],
    hdrs = ["built_targets.h"],
    defines = ["KS_BUILT_TARGETS=" + ",".join(["Simd::k" + target for target in SIMD_TARGETS])],
    deps = [":cpu"],
)

# What a family's simd.cc compiles for its own target.
scan_library(
    name = "vectors",
    textual_hdrs = glob(
        ["*.h"],
        exclude = FOR_EVERY_CPU + ["built_targets.h"],
    ),
    visibility = ["//cc/kernels:__subpackages__"],
    deps = [
        ":cpu",
        "@highway",
    ],
)
