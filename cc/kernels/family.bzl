"""The targets of a family's folder, from the names of its files."""

load("//bazel:cuda.bzl", "cuda_library")
load("//bazel:rules.bzl", "scan_library")

# cpu::Simd's names, and Highway's. The baseline is whatever the compiler may assume.
_SIMD_TARGETS = {"Baseline": None, "Avx2": "HWY_AVX2", "Avx512": "HWY_AVX3"}

def kernel_family(name, uses = []):
    """Compiles spec.cc, trials.cc, cpu.cc, any simd.cc once for each target, and every .cu file.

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

    simd_sources = native.glob(["simd.cc"], allow_empty = True)
    for target, highway_target in _SIMD_TARGETS.items():
        scan_library(
            name = target.lower(),
            srcs = simd_sources,
            local_defines = ["HWY_COMPILE_ONLY_STATIC", "KS_TARGET=k" + target] +
                            (["HWY_BASELINE_TARGETS=" + highway_target] if highway_target else []),
            target_compatible_with = ["@platforms//cpu:x86_64"] if highway_target else [],
            deps = [headers, ":spec", "//cc/cpu:vectors"],
        )
    scan_library(
        name = "cpu",
        srcs = ["cpu.cc"],
        visibility = visibility,
        deps = [headers, ":baseline", ":spec", "//cc/cpu"] + select({
            "@platforms//cpu:x86_64": [":avx2", ":avx512"],
            "//conditions:default": [],
        }),
    )
    cuda_library(
        name = "cuda",
        srcs = native.glob(["*.cu"]),
        headers = [headers, "//cc/cuda:headers"],
        cuda_deps = ["//cc/cuda:cuda"],
        visibility = visibility + ["//tests:__subpackages__"],
        deps = [":spec"],
    )
