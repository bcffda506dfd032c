"""Builds the native library with Bazel."""
