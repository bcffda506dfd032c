"""Macros that give every C++ target the project's flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

COPTS = [
    "-Wall",
    "-Wextra",
    # Multiply-adds are fused where the source says so, and nowhere else.
    "-ffp-contract=off",
]

# Abseil's headers do not compile with UBSan's checks for null. ASan catches those faults.
TENSORFLOW_COPTS = ["-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute"]

def scan_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = COPTS + copts, linkstatic = True, **kwargs)

def scan_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = COPTS + copts, **kwargs)

def scan_shared_library(name, **kwargs):
    scan_binary(name = name, linkshared = True, **kwargs)

def scan_test(name, deps, copts = [], **kwargs):
    cc_test(name = name, copts = COPTS + copts, deps = deps + ["@gtest"], **kwargs)
