load("//bazel:rules.bzl", "scan_library")

package(default_visibility = [
    "//cc/capi:__pkg__",
    "//tests:__subpackages__",
])

scan_library(
    name = "verdict",
    hdrs = ["verdict.h"],
    deps = ["//cc/core:headers"],
)

# Whoever links this chooses what implements the namespace cuda of //cc/kernels:devices.h.
scan_library(
    name = "trial",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "no_trial.cc",
            "verdict.h",
        ],
    ),
    deps = [
        ":verdict",
        "//cc/cpu",
        "//cc/kernels:cpu",
        "//cc/kernels:trials",
        "@highway",
    ],
    alwayslink = True,
)

scan_library(
    name = "no_trial",
    srcs = ["no_trial.cc"],
    deps = [":verdict"],
    alwayslink = True,
)
