"""Chooses a CUDA toolkit and the GPU architectures. As a script, prints them as JSON."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

from bazel import conda

RELEASE_ARCHITECTURES = [70, 75, 80, 86, 89, 90, 100, 120]
# With no GPU to ask: the oldest that every supported toolkit knows. Its PTX runs on all later ones.
DEFAULT_ARCHITECTURES = [75]
OLDEST_ARCHITECTURE = 70
# The oldest driver for each major version of the toolkit.
_DRIVERS = {12: 525, 13: 580}


class Toolkit(TypedDict):
    nvcc: str
    compiler: str
    runtime: str
    version: str
    architectures: list[int]


class ToolkitError(RuntimeError):
    """The CUDA settings cannot be met."""


def choose() -> Toolkit | None:
    """The toolkit to build with, or None for a build without CUDA."""
    setting = os.environ.get("KERAS_SCAN_CUDA", "")
    if setting not in ("", "0", "1"):
        raise ToolkitError(f"KERAS_SCAN_CUDA must be 0 or 1. Received: {setting!r}")
    if setting == "0":
        return None
    present, driver = _ask_driver()
    requested = _requested_architectures()
    architectures = requested or present or DEFAULT_ARCHITECTURES
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    for nvcc in (shutil.which("nvcc"), shutil.which(home / "bin/nvcc")):
        if nvcc and (toolkit := _inspect(nvcc, architectures, driver)):
            return toolkit
    if not (setting == "1" or requested or present):
        return None
    if toolkit := _inspect(str(conda.fetch("nvcc") / "bin/nvcc"), architectures, driver):
        return toolkit
    raise ToolkitError(
        f"no CUDA toolkit builds for architectures {architectures} on driver {driver}. Update the "
        "driver, put a fitting nvcc on PATH, or set KERAS_SCAN_CUDA=0."
    )


def _requested_architectures() -> list[int]:
    setting = os.environ.get("KERAS_SCAN_CUDA_ARCHITECTURES", "")
    if setting == "release":
        return RELEASE_ARCHITECTURES
    names = setting.replace(",", " ").split()
    if not all(name.isdigit() and int(name) >= OLDEST_ARCHITECTURE for name in names):
        raise ToolkitError(
            "KERAS_SCAN_CUDA_ARCHITECTURES must be 'release' or numbers from 70 up, such as "
            f"'80,90'. Received: {setting!r}"
        )
    return sorted(set(map(int, names)))


def _ask_driver() -> tuple[list[int], int | None]:
    """The architectures of the GPUs that the kernels can run on, and the driver's version."""
    reply = _output("nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader")
    gpus = re.findall(r"^(\d+)\.(\d), (\d+)", reply, re.MULTILINE)
    architectures = {int(major + minor) for major, minor, _ in gpus}
    usable = sorted(number for number in architectures if number >= OLDEST_ARCHITECTURE)
    return usable, int(gpus[0][2]) if gpus else None


def _inspect(nvcc: str, architectures: list[int], driver: int | None) -> Toolkit | None:
    """Describes the toolkit of `nvcc`, if it fits the GPUs, the driver and the host compiler."""
    release = re.search(r"release ((\d+)\.\d+)", _output(nvcc, "--version"))
    if not release or int(release[2]) not in _DRIVERS:
        return None
    if driver is not None and driver < _DRIVERS[int(release[2])]:
        return None
    if not {f"sm_{n}" for n in architectures} <= set(_output(nvcc, "--list-gpu-code").split()):
        return None
    compiler = shutil.which(os.environ.get("CXX", "g++")) or "g++"
    preprocess = [nvcc, "-ccbin", compiler, "-E", "-x", "cu", os.devnull]
    # nvcc may be a wrapper script, so ask it where its toolkit is.
    top = re.findall(r"^#\$ TOP=(.*)$", _output(*preprocess, "--dryrun"), re.MULTILINE)
    if not top or not _output(*preprocess):
        return None
    for folder in ("lib64", "lib", "../../x86_64-linux-gnu", "../x86_64-linux-gnu"):
        if (runtime := Path(top[-1], folder, "libcudart_static.a")).exists():
            return Toolkit(
                nvcc=nvcc,
                compiler=compiler,
                runtime=str(runtime.resolve()),
                version=release[1],
                architectures=architectures,
            )
    return None


def _output(*command: str) -> str:
    """All that a command prints, or nothing if it is missing or fails."""
    try:
        return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return ""


if __name__ == "__main__":
    try:
        print(json.dumps(choose()))
    except (ToolkitError, conda.FetchError) as error:
        sys.exit(f"keras-scan: {error}")
