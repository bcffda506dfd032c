load("@rules_cc//cc:defs.bzl", "cc_library")

# The headers alone. TensorFlow exports the names of Highway's library, in a version of its own.
cc_library(
    name = "highway",
    hdrs = glob(["include/hwy/**/*.h"]),
    defines = ["HWY_HEADER_ONLY"],
    includes = ["include"],
    visibility = [
        "@//cc/cpu:__pkg__",
        "@//cc/trial:__pkg__",
    ],
)
