"""The targets of a family's folder, from the names of its files."""

load("@simd//:targets.bzl", "SIMD_TARGETS")
load("//bazel:cuda.bzl", "cuda_library")
load("//bazel:rules.bzl", "scan_library")

# cpu::Simd's names, and Highway's. The baseline is whatever the compiler may assume.
_HIGHWAY_TARGETS = {"Baseline": None, "Avx2": "HWY_AVX2", "Avx512": "HWY_AVX3"}

def kernel_family(name, uses = []):
    """Compiles spec.cc, trials.cc, cpu.cc, every simd*.cc once for each target, and every .cu file.

    Args:
        name: The family's name, for the library of its headers.
        uses: The families whose headers it includes.
    """
    visibility = ["//cc/kernels:__subpackages__"]
    headers = ":" + name
    scan_library(
        name = name,
        textual_hdrs = native.glob(["*.h", "*.cuh"], allow_empty = True),
        visibility = visibility,
        deps = uses + ["//cc/kernels:headers"],
    )
    scan_library(name = "spec", srcs = ["spec.cc"], visibility = visibility, deps = [headers, "//cc/core"])
    scan_library(
        name = "trials",
        srcs = ["trials.cc"],
        visibility = visibility,
        deps = [headers] + [family + ":trials" for family in uses],
    )

    for target in SIMD_TARGETS:
        highway_target = _HIGHWAY_TARGETS[target]
        scan_library(
            name = target,
            srcs = native.glob(["simd*.cc"], allow_empty = True),
            local_defines = ["HWY_COMPILE_ONLY_STATIC", "KS_TARGET=k" + target] +
                            (["HWY_BASELINE_TARGETS=" + highway_target] if highway_target else []),
            deps = [headers, ":spec", "//cc/cpu:vectors"],
        )
    scan_library(
        name = "cpu",
        srcs = ["cpu.cc"],
        visibility = visibility,
        deps = [headers, ":spec", "//cc/cpu:built_targets"] + SIMD_TARGETS,
    )
    cuda_library(
        name = "cuda",
        srcs = native.glob(["*.cu"]),
        headers = [headers, "//cc/cuda:headers"],
        cuda_deps = ["//cc/cuda:cuda"],
        visibility = visibility + ["//tests:__subpackages__"],
        deps = [":spec"],
    )
