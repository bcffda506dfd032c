"""Runs this folder's tests over the stand-in for CUDA. Arguments go to pytest.

TensorFlow then sees two GPUs, and runs its real placer, OpKernels, copies and XLA compiler.
Kernels compute nothing, so their results are zeros.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bazel import cuda_toolkit
from bazel.launcher import ROOT

BUILT = ROOT / "bazel-bin/tests/stand_in"
LIBRARIES = [
    "libcuda.so.1",
    "libcudart.so.12",
    "libcublas.so.12",
    "libcublasLt.so.12",
    "libcudnn.so.9",
    "libcufft.so.11",
    "libcusolver.so.11",
    "libcusparse.so.12",
    "libnccl.so.2",
    "libnvidia-ml.so.1",
]
XLA_FLAGS = [
    "--xla_gpu_autotune_level=0",  # Autotuning compares results.
    "--xla_gpu_enable_triton_gemm=false",  # Which cannot do without autotuning.
    "--xla_gpu_enable_command_buffer=",  # A CUDA graph would hide the launches.
    # The machine code never runs, so it need not be fast.
    "--xla_backend_optimization_level=0",
    "--xla_gpu_disable_gpuasm_optimizations",
    "--xla_gpu_force_compilation_parallelism=1",  # Other tests are using the other cores.
]


def main(arguments):
    toolkit = cuda_toolkit.choose()
    if toolkit is None:
        print("No CUDA toolkit: the library has no GPU kernels, so these tests are skipped.")
        return 0
    roots = [*Path(toolkit["runtime"]).parents, Path("/usr/lib/cuda")]  # The last is Debian's.
    toolkit_root = next(root for root in roots if (root / "nvvm").exists())
    with tempfile.TemporaryDirectory() as folder:
        for name in LIBRARIES:
            Path(folder, name).symlink_to(BUILT / "libcuda.so.1")
        package = shutil.copytree(ROOT / "_keras_scan", Path(folder, "_keras_scan"))
        shutil.copyfile(BUILT / "libkeras_scan.so", package / "libkeras_scan.so")
        environment = os.environ | {
            "KERAS_SCAN_TEST_STAND_IN": "1",
            "LD_LIBRARY_PATH": folder,
            # New memory for each tensor, so that no kernel's result is an earlier tensor's value.
            "TF_GPU_ALLOCATOR": "cuda_malloc",
            "XLA_FLAGS": " ".join([f"--xla_gpu_cuda_data_dir={toolkit_root}", *XLA_FLAGS]),
            "TF_CUDNN_USE_AUTOTUNE": "0",
        }
        options = ["-o", f"pythonpath={folder}", "--import-mode=append"]  # For that copy.
        command = [sys.executable, "-m", "tests.runner", "tests/stand_in", *options, *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
