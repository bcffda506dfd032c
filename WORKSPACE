workspace(name = "keras_scan")

# Bazel's own tools load these three. Stand-ins of a few lines keep the build free of downloads.
local_repository(
    name = "rules_cc",
    path = "bazel/stand_ins/rules_cc",
)

local_repository(
    name = "bazel_skylib",
    path = "bazel/stand_ins/bazel_skylib",
)

local_repository(
    name = "rules_python",
    path = "bazel/stand_ins/rules_python",
)

load("//bazel:repositories.bzl", "cuda_repository", "framework_repository", "gtest_repository", "highway_repository", "simd_repository")

framework_repository(
    name = "tensorflow",
    libraries = [
        "libtensorflow_cc.so.2",
        "libtensorflow_framework.so.2",
    ],
)

framework_repository(name = "jaxlib")

cuda_repository(name = "cuda")

simd_repository(name = "simd")

highway_repository(name = "highway")

gtest_repository(name = "gtest")
