load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "static_runtime",
    srcs = glob(
        ["*.a"],  # None without a toolkit.
        allow_empty = True,
    ),
    linkopts = [
        "-ldl",
        "-lrt",
        "-pthread",
    ],
    visibility = ["//visibility:public"],
)
