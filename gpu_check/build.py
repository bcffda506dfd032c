"""Builds the launchers and the CUDA handler into one library. Only the emulator needs Bazel."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax

from bazel import cuda_toolkit
from bazel.launcher import ROOT

HANDLER = ["cc/xla/handler.cc", "cc/xla/cuda_handler.cc", "gpu_check/*.cc"]
SPECS = ["cc/core/*.cc", "cc/kernels/specs*.cc", "cc/kernels/*/spec.cc"]
KERNELS = ["cc/**/*.cu", "gpu_check/*.cu"]


def build(folder: Path, emulate: bool) -> Path:
    headers = ["-isystem", jax.ffi.include_dir()]
    host = ["g++", "-std=c++17", "-fPIC", "-I.", *headers]
    if emulate:
        _run(
            [
                sys.executable,
                "-m",
                "bazel.launcher",
                "build",
                "//tests/emulator:libemulated_cuda.so",
            ]
        )
        commands = _commands([*host, "-DKS_EMULATED"], HANDLER)
        link = [
            "g++",
            "-Wl,--no-as-needed",
            str(ROOT / "bazel-bin/tests/emulator/libemulated_cuda.so"),
        ]
    else:
        toolkit = cuda_toolkit.choose() or sys.exit("No nvcc that fits this machine was found.")
        link = cuda_toolkit.nvcc_command(toolkit)
        commands = _commands([*link, *headers], KERNELS) + _commands(
            [*host, "-O1"], HANDLER + SPECS
        )

    objects = [str(folder / f"{number}.o") for number in range(len(commands))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda command, output: _run([*command, "-o", output]), commands, objects))
    library = folder / "keras_scan_check.so"
    _run([*link, "-shared", *objects, "-o", str(library)])
    return library


def _commands(compiler: list[str], patterns: list[str]) -> list[list[str]]:
    return [[*compiler, "-c", str(source)] for pattern in patterns for source in ROOT.glob(pattern)]


def find_sanitizer() -> str | None:
    toolkit = cuda_toolkit.choose()
    folders = [parent / "bin" for parent in Path(toolkit["runtime"]).parents] if toolkit else []
    search_path = os.pathsep.join([os.environ["PATH"], *map(str, folders)])
    return shutil.which("compute-sanitizer", path=search_path)


def _run(command: list[str]) -> None:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)}\n{result.stderr}")
