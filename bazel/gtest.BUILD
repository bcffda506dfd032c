load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "gtest",
    testonly = True,
    hdrs = glob(["include/gtest/**"]),
    includes = ["include"],
    linkopts = [
        "-L%{prefix}/lib",
        "-Wl,-rpath,%{prefix}/lib",
        "-lgtest_main",
        "-lgtest",
        "-pthread",
    ],
    visibility = ["//visibility:public"],
)
