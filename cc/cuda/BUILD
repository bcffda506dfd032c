load("//bazel:cuda.bzl", "cuda_library")
load("//bazel:rules.bzl", "scan_library")

package(default_visibility = [
    "//cc/kernels:__subpackages__",
    "//tests:__subpackages__",
])

scan_library(
    name = "headers",
    textual_hdrs = glob([
        "*.h",
        "*.cuh",
    ]),
    deps = ["//cc/core:headers"],
)

cuda_library(
    name = "cuda",
    srcs = glob(["*.cu"]),
    headers = [":headers"],
)
