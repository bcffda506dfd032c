load("//bazel:cuda.bzl", "HAS_CUDA")
load("//bazel:rules.bzl", "scan_library")
load(":library.bzl", "kernel_library")

package(default_visibility = [
    "//cc:__subpackages__",
    "//tests:__subpackages__",
])

exports_files(["exports.lds"])

# All that a binding sees of the kernels.
scan_library(
    name = "interface",
    hdrs = [
        "keras_scan.h",
        "plan.h",
    ],
)

# Whoever links this chooses what implements the trials, and cuda::Launch.
scan_library(
    name = "without_cpu",
    srcs = [
        "cuda.cc",
        "planned_call.cc",
        "specs.cc",
    ],
    hdrs = ["planned_call.h"],
    deps = [
        ":interface",
        "//cc/kernels:specs",
        "//cc/trial:verdict",
    ],
    alwayslink = True,
)

scan_library(
    name = "capi",
    srcs = ["cpu.cc"],
    deps = [
        ":without_cpu",
        "//cc/kernels:cpu",
    ],
    alwayslink = True,
)

kernel_library(
    name = "libkeras_scan.so",
    visibility = ["//visibility:public"],
    deps = [
        "//cc/kernels:cuda",
        "//cc/trial",
    ] if HAS_CUDA else [
        "//cc/kernels:no_cuda",
        "//cc/trial:no_trial",
    ],
)
