load("//bazel:rules.bzl", "TENSORFLOW_COPTS", "scan_library")

scan_library(
    name = "glue",
    hdrs = [
        "device_kernel.h",
        "glue.h",
    ],
    visibility = ["//tests/emulator:__pkg__"],
    deps = [
        "//cc/kernels:specs",
        "@tensorflow",
    ],
)

# Whoever links this chooses what implements cuda::Launch.
scan_library(
    name = "binding",
    srcs = ["binding.cc"],
    copts = TENSORFLOW_COPTS,
    textual_hdrs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["binding.cc"],
    ),
    visibility = [
        "//tests:__subpackages__",
        "//tf_ops:__pkg__",
    ],
    deps = [
        ":glue",
        "//cc/kernels:cpu",
        "//cc/trial",
        "//cc/xla:handlers",
    ],
    alwayslink = True,
)
