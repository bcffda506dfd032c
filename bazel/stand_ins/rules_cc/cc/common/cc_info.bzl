"""Bazel 7's own provider."""

load(":built_in.bzl", "BuiltInCcInfo")

CcInfo = BuiltInCcInfo
