load("//bazel:rules.bzl", "scan_library")

# Plain C++ for the host and the device. It depends on nothing.
scan_library(
    name = "core",
    srcs = ["signature.cc"],
    hdrs = glob(["*.h"]),
    visibility = [
        "//cc:__subpackages__",
        "//tests:__subpackages__",
    ],
)

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
    visibility = [
        "//cc/cuda:__pkg__",
        "//tests/cc:__pkg__",
    ],
)
