load("//bazel:rules.bzl", "scan_library")

# Whoever links this chooses what implements the namespace cuda of //cc/kernels:devices.h.
scan_library(
    name = "trial",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["verdict.h"],
    ),
    hdrs = ["verdict.h"],
    visibility = [
        "//cc/ops:__pkg__",
        "//cc/xla:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//cc/cpu",
        "//cc/kernels:cpu",
        "//cc/kernels:trials",
        "@highway",
    ],
    alwayslink = True,
)
