load("//bazel:rules.bzl", "scan_library")

package(default_visibility = [
    "//cc:__subpackages__",
    "//tests:__subpackages__",
])

FOR_EVERY_CPU = [
    "checks.h",
    "device_scheduler.h",
    "memory.h",
    "simd.h",
    "task_marks.h",
    "task_segments.h",
    "task_window.h",
    "threads.h",
    "tuning.h",
]

scan_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = FOR_EVERY_CPU,
    deps = [
        "//cc/core",
        "@highway",
    ],
)

# What a family's simd.cc compiles for its own target.
scan_library(
    name = "vectors",
    textual_hdrs = glob(
        ["*.h"],
        exclude = FOR_EVERY_CPU,
    ),
    visibility = ["//cc/kernels:__subpackages__"],
    deps = [
        ":cpu",
        "@highway",
    ],
)
