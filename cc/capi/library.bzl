"""Links the kernels behind their C interface."""

load("//bazel:rules.bzl", "scan_shared_library")

def kernel_library(name, deps, **kwargs):
    """A library that any binding can load as libkeras_scan.so.

    Args:
        name: The file's name.
        deps: What implements the trials, and the namespace cuda of cc/kernels/devices.h.
        **kwargs: For cc_binary.
    """
    scan_shared_library(
        name = name,
        additional_linker_inputs = ["//cc/capi:exports.lds"],
        linkopts = [
            "-Wl,--no-undefined",
            "-Wl,--version-script=$(location //cc/capi:exports.lds)",
            "-Wl,-soname,libkeras_scan.so",
        ],
        deps = ["//cc/capi"] + deps,
        **kwargs
    )
