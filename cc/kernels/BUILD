load("//bazel:cuda.bzl", "cuda_library")
load("//bazel:rules.bzl", "scan_library")

package(default_visibility = [
    "//cc:__subpackages__",
    "//tests:__subpackages__",
])

FAMILIES = ["//cc/kernels/" + folder for folder in subpackages(include = ["*"])]

scan_library(
    name = "headers",
    hdrs = glob(["*.h"]),
    deps = ["//cc/core:headers"],
)

scan_library(
    name = "specs",
    srcs = ["specs.cc"],
    deps = [":headers"] + [family + ":spec" for family in FAMILIES],
)

scan_library(
    name = "cpu",
    srcs = ["cpu.cc"],
    deps = [
        ":specs",
        "//cc/cpu:built_targets",
    ] + [family + ":cpu" for family in FAMILIES],
)

scan_library(
    name = "trials",
    deps = [":headers"] + [family + ":trials" for family in FAMILIES],
)

cuda_library(
    name = "cuda",
    srcs = glob(["*.cu"]),
    cuda_deps = [family + ":cuda" for family in FAMILIES],
    headers = [
        ":headers",
        "//cc/cuda:headers",
    ],
    deps = [":specs"],
)

scan_library(
    name = "no_cuda",
    srcs = ["no_cuda.cc"],
    deps = [":headers"],
    alwayslink = True,
)
