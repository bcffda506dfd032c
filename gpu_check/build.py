"""Builds the launchers and the CUDA handler into one library, without Bazel."""

import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax

from bazel import cuda_toolkit
from bazel.launcher import ROOT

GLUE = [
    "cc/core/signature.cc",
    "cc/xla/handler.cc",
    "cc/xla/cuda_handler.cc",
    "gpu_check/counted_handler.cc",
]


def build(folder: Path, emulate: bool) -> Path:
    units = runpy.run_path(str(ROOT / "cc/cuda/units.bzl"))["UNITS"].values()
    kernels = [(f"cc/cuda/{source}", defines) for source, defines in units]
    includes = ["-std=c++17", f"-I{ROOT}", "-isystem", jax.ffi.include_dir()]
    host = ["g++", "-fPIC", "-O1", *includes]
    if emulate:
        host += ["-DKS_EMULATED", "-DKS_LET_COMPILER_INLINE", "-Itests/emulator/include"]
        device, link = [*host, "-fno-strict-aliasing", "-xc++"], ["g++", "-pthread"]
        extra = "tests/emulator/emulator.cc"
    else:
        toolkit = cuda_toolkit.choose() or sys.exit("No nvcc that fits this machine was found.")
        link = [toolkit["nvcc"], "-ccbin", toolkit["compiler"], *toolkit["flags"]]
        link += [f"-gencode=arch=compute_{n},code=sm_{n}" for n in toolkit["architectures"]]
        device = [*link, "-O3", "-DNDEBUG", "--fmad=false", "-Xcompiler=-fPIC", *includes]
        extra = "gpu_check/cub_peer.cu"

    def compile_unit(number: int, unit: tuple[str, list[str]]) -> str:
        source, defines = unit
        output = str(folder / f"{number}.o")
        compiler = device if source.endswith(".cu") else host
        _run([*compiler, *(f"-D{define}" for define in defines), "-c", source, "-o", output])
        return output

    sources = kernels + [(source, []) for source in [*GLUE, extra]]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_unit, range(len(sources)), sources))
    library = folder / "keras_scan_check.so"
    _run([*link, "-shared", *objects, "-o", str(library)])
    return library


def find_sanitizer() -> str | None:
    toolkit = cuda_toolkit.choose()
    folders = [parent / "bin" for parent in Path(toolkit["runtime"]).parents] if toolkit else []
    search_path = os.pathsep.join([os.environ["PATH"], *map(str, folders)])
    return shutil.which("compute-sanitizer", path=search_path)


def _run(command: list[str]) -> None:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)}\n{result.stderr}")
