load("//bazel:rules.bzl", "scan_library")

scan_library(
    name = "scheduler",
    srcs = [
        "device_scheduler.cc",
        "task_segments.h",
        "threads.cc",
    ],
    hdrs = [
        "channel_map.h",
        "device_scheduler.h",
        "target.h",
        "threads.h",
        "tuning.h",
    ],
    deps = [
        "//cc/core",
        "@tensorflow//:highway",
    ],
)

# One compilation for each SIMD target, so that they build side by side.
[
    scan_library(
        name = name.lower(),
        srcs = ["target.cc"],
        local_defines = [
            "HWY_COMPILE_ONLY_STATIC",
            "KS_TARGET=k%sTarget" % name,
        ] + (["HWY_BASELINE_TARGETS=" + highway_target] if highway_target else []),
        target_compatible_with = ["@platforms//cpu:x86_64"] if highway_target else [],
        textual_hdrs = [
            "lane_math.h",
            "lanes.h",
            "task_walker_narrow.h",
            "vector_packing.h",
            "selection.h",
            "vector_site.h",
            "device_scan.h",
            "task_walker.h",
            "task_walker_wide.h",
        ],
        deps = [
            ":scheduler",
            "//cc/core",
            "@tensorflow//:highway",
        ],
    )
    for name, highway_target in [
        ("Baseline", None),
        ("Avx2", "HWY_AVX2"),
        ("Avx512", "HWY_AVX3"),
    ]
]

scan_library(
    name = "cpu",
    srcs = [
        "cpu.cc",
        "dispatch.cc",
    ],
    hdrs = [
        "cpu.h",
        "target.h",
    ],
    visibility = [
        "//cc/ops:__pkg__",
        "//cc/xla:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":baseline",
        ":scheduler",
        "//cc/core",
        "@tensorflow//:highway",
    ] + select({
        "@platforms//cpu:x86_64": [
            ":avx2",
            ":avx512",
        ],
        "//conditions:default": [],
    }),
)
