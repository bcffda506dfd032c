"""Chooses a CUDA toolkit and the GPU architectures. As a script, prints them as JSON."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TypedDict

from bazel import conda

RELEASE_ARCHITECTURES = [70, 75, 80, 86, 89, 90, 100, 120]
# With no GPU to ask: machine code for every GPU from a T4 to an H100. Later ones compile its PTX.
DEFAULT_ARCHITECTURES = [75, 80, 90]
OLDEST_ARCHITECTURE = 70
# The oldest driver for each major version of the toolkit.
_DRIVERS = {12: 525, 13: 580}
# Tried in turn. With glibc 2.41 or later, CUDA 12's `cospi` clashes with that of GNU's extensions.
_FLAGS: list[list[str]] = [[], ["-U_GNU_SOURCE", "-D_DEFAULT_SOURCE"]]
_PROBE = """#include <cmath>
#include <string>
__global__ void Probe(float* x) { *x = std::exp(*x); }
"""


class Toolkit(TypedDict):
    nvcc: str
    compiler: str
    flags: list[str]
    runtime: str
    version: str
    architectures: list[int]


class ToolkitError(RuntimeError):
    """The CUDA settings cannot be met."""


def nvcc_command(toolkit: Toolkit) -> list[str]:
    """With the flags that Bazel gives it."""
    nvcc_flags = runpy.run_path(str(Path(__file__).with_name("nvcc_flags.bzl")))["nvcc_flags"]
    return [toolkit["nvcc"], *nvcc_flags(toolkit)]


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
    misfits = []
    installed = (shutil.which("nvcc"), shutil.which(home / "bin/nvcc"))
    for nvcc in dict.fromkeys(map(str, filter(None, installed))):
        try:
            return _inspect(nvcc, architectures, driver)
        except ToolkitError as misfit:
            misfits.append(f"\n- {nvcc} {misfit}")
    if not (setting == "1" or requested or present):
        if misfits:
            print("keras-scan: leaving CUDA out:", *misfits, sep="", file=sys.stderr)
        return None
    nvcc = str(conda.fetch("nvcc") / "bin/nvcc")
    try:
        return _inspect(nvcc, architectures, driver)
    except ToolkitError as misfit:
        raise ToolkitError(
            f"no CUDA toolkit fits this machine:{''.join(misfits)}\n- {nvcc} {misfit}\n"
            "Or put another nvcc on PATH, or set KERAS_SCAN_CUDA=0 to build without CUDA."
        ) from None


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


def _inspect(nvcc: str, architectures: list[int], driver: int | None) -> Toolkit:
    """Describes the toolkit of `nvcc`, or says why it does not fit the GPUs, driver or compiler."""
    release = re.search(r"release ((\d+)\.\d+)", _output(nvcc, "--version"))
    if not release or int(release[2]) not in _DRIVERS:
        raise ToolkitError("is not that of CUDA 12 or 13.")
    if driver is not None and driver < (needed := _DRIVERS[int(release[2])]):
        raise ToolkitError(f"needs driver {needed}, and this one is {driver}. Update the driver.")
    known = _output(nvcc, "--list-gpu-code").split()
    if unknown := [f"sm_{n}" for n in architectures if f"sm_{n}" not in known]:
        raise ToolkitError(f"cannot build for {', '.join(unknown)}.")
    compiler = shutil.which(os.environ.get("CXX", "g++")) or "g++"
    return Toolkit(
        nvcc=nvcc,
        compiler=compiler,
        flags=_working_flags(nvcc, compiler, architectures[0]),
        runtime=_static_runtime(nvcc, compiler),
        version=release[1],
        architectures=architectures,
    )


def _working_flags(nvcc: str, compiler: str, architecture: int) -> list[str]:
    command = [nvcc, "-ccbin", compiler, "-std=c++17", f"-arch=sm_{architecture}"]
    errors = []
    for flags in _FLAGS:
        if (error := _compile_error([*command, *flags])) is None:
            return flags
        errors.append(error)
    raise ToolkitError(
        f'cannot compile with {compiler}: "{errors[0]}". Set CXX to a g++ that it supports.'
    )


def _compile_error(command: list[str]) -> str | None:
    """The first error in compiling a small kernel, if there is one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cu").write_text(_PROBE)
        result = subprocess.run(
            [*command, "-c", "probe.cu"], cwd=folder, capture_output=True, text=True
        )
    if result.returncode == 0:
        return None
    first = re.search(
        r"(?:error|fatal) *: (?:#error -- )?(.*?)(?: The nvcc flag|$)", result.stderr, re.M
    )
    return first[1] if first else result.stderr.strip()


def _static_runtime(nvcc: str, compiler: str) -> str:
    # nvcc may be a wrapper script, so ask it where its toolkit is.
    steps = _output(nvcc, "-ccbin", compiler, "--dryrun", "-E", "-x", "cu", os.devnull)
    for top in re.findall(r"^#\$ TOP=(.*)$", steps, re.MULTILINE)[-1:]:
        for folder in ("lib64", "lib", "../../x86_64-linux-gnu", "../x86_64-linux-gnu"):
            if (runtime := Path(top, folder, "libcudart_static.a")).exists():
                return str(runtime.resolve())
    raise ToolkitError("has no libcudart_static.a in its toolkit.")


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
