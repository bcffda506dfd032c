load("//bazel:rules.bzl", "TENSORFLOW_COPTS", "scan_library", "scan_shared_library")

# The specs are compiled in, to define the ops from. The kernels are behind the C interface.
scan_library(
    name = "glue",
    hdrs = [
        "device_kernel.h",
        "glue.h",
    ],
    visibility = ["//tests/emulator:__pkg__"],
    deps = [
        "//cc/capi:interface",
        "//cc/kernels:specs",
        "@tensorflow",
    ],
)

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
    deps = [
        ":glue",
        "//cc/xla:handlers",
    ],
    alwayslink = True,
)

# It is installed in tf_ops, and finds TensorFlow loaded already.
scan_shared_library(
    name = "binding.so",
    srcs = ["//cc/capi:libkeras_scan.so"],
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--no-undefined",
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-rpath,$$ORIGIN/../_keras_scan",
    ],
    visibility = ["//visibility:public"],
    deps = [":binding"],
)
