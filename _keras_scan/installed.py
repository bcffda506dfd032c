"""What this installation was built with, and its kernels."""

import functools
import json
import os
from pathlib import Path
from typing import Any

from _keras_scan.capi import Library

FOLDER = Path(__file__).parent

try:
    # bazel/native_library.py writes it.
    BUILD: dict[str, Any] = json.loads((FOLDER / "build.json").read_text())
except FileNotFoundError:
    raise ImportError(
        f"keras-scan has not been built in {FOLDER.parent}. Run `make setup` there, or import an "
        "installed copy from another working directory."
    ) from None


@functools.cache
def kernels() -> Library:
    """The portable build has none."""
    library = Library(FOLDER / "libkeras_scan.so")
    if cause := library.probe_cpu():
        raise ImportError(cause)
    if chosen := os.environ.get("KERAS_SCAN_SIMD"):
        library.use_simd_target(chosen)
    return library
