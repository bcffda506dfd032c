load("//bazel:rules.bzl", "scan_library", "scan_shared_library")
load("//cc/cuda:units.bzl", "UNITS")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

scan_library(
    name = "small_float",
    hdrs = ["small_float.h"],
)

scan_library(
    name = "emulator",
    srcs = [
        "emulator.cc",
        "fiber.h",
    ],
    hdrs = ["emulator.h"],
    copts = [
        "-O2",
        "-fno-sanitize=all",
    ],
    includes = ["include"],
    linkopts = ["-pthread"],
    target_compatible_with = ["@platforms//cpu:x86_64"],
    textual_hdrs = glob(["include/**"]),
    deps = [":small_float"],
)

# The unchanged CUDA sources, as C++.
[
    scan_library(
        name = name + "_unit",
        srcs = ["//cc/cuda:" + source],
        copts = [
            "-xc++",
            "-O1",
            "-fno-strict-aliasing",
        ],
        local_defines = defines + ["KS_LET_COMPILER_INLINE"],
        textual_hdrs = ["//cc/cuda:headers"],
        deps = [
            ":emulator",
            "//cc/core",
        ],
        alwayslink = True,
    )
    for name, (source, defines) in UNITS.items()
]

scan_library(
    name = "emulated_cuda",
    deps = [name + "_unit" for name in UNITS] + [
        ":emulator",
        "//cc/cuda:interface",
    ],
)

scan_shared_library(
    name = "emulated_kernels.so",
    srcs = ["emulated_kernels.cc"],
    linkopts = ["-Wl,-Bsymbolic"],
    deps = [
        ":emulated_cuda",
        "//cc/ops:glue",
    ],
)
