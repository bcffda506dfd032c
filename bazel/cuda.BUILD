load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "static_runtime",
    srcs = glob(
        ["libcudart_static.a"],
        allow_empty = True,
    ),
    linkopts = [
        "-ldl",
        "-lrt",
        "-pthread",
    ],
    visibility = ["//visibility:public"],
)
