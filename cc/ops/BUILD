load("//bazel:rules.bzl", "scan_library")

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

# Compiled as part of //cc/xla:bindings.
scan_library(
    name = "ops",
    textual_hdrs = [
        "kernels.cc",
        "library_info.cc",
        "op_defs.cc",
    ],
    visibility = ["//cc/xla:__pkg__"],
    deps = [
        ":glue",
        "//cc/kernels:cpu",
        "//cc/trial",
    ],
)
