load("//bazel:rules.bzl", "scan_library")

package(default_visibility = [
    "//cc:__subpackages__",
    "//tests:__subpackages__",
])

# Plain C++ for the host and the device. It depends on nothing.
scan_library(
    name = "core",
    srcs = glob(["*.cc"]),
    deps = [":headers"],
)

scan_library(
    name = "headers",
    hdrs = glob(["*.h"]),
)
