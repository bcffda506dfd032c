"""Builds the wheel for other people's machines, into dist/.

It holds every SIMD target, the release's GPU architectures, a binding for each TensorFlow, and one
for JAX. The compiler is conda-forge's, with an old glibc to link against, so that the wheel fits
older systems.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bazel import conda
from bazel.launcher import ROOT

PLATFORM = "manylinux_2_28_x86_64"
MAX_BYTES = 100_000_000
CONTENTS = {
    "KERAS_SCAN_BACKENDS": "tensorflow,jax",
    "KERAS_SCAN_CUDA": "1",
    "KERAS_SCAN_CUDA_ARCHITECTURES": "release",
    "KERAS_SCAN_PORTABLE": "0",
    "KERAS_SCAN_SIMD_TARGETS": "all",
    "KERAS_SCAN_TENSORFLOW": "all",
}


def toolchain(scratch: Path) -> dict[str, str]:
    """The variables that make Bazel, nvcc and auditwheel use conda-forge's tools."""
    tools = conda.fetch("manylinux") / "bin"
    gcc = tools / "x86_64-conda-linux-gnu-gcc"
    # manylinux promises an older C++ library than this compiler's. Found first, this is linked in.
    archive = subprocess.check_output([gcc, "-print-file-name=libstdc++.a"], text=True).strip()
    (scratch / "libstdc++.a").symlink_to(archive)
    # gcc's own link command, since conda's would write its folder into each library.
    specs = subprocess.check_output([gcc, "-dumpspecs"], text=True)
    (scratch / "specs").write_text(specs[specs.index("*link_command:") :])
    return {
        "BAZEL_LINKOPTS": f"-L{scratch}:-specs={scratch}/specs:-Wl,--strip-debug",
        "CC": str(gcc),
        "CXX": str(tools / "x86_64-conda-linux-gnu-g++"),
        "PATH": os.pathsep.join([str(conda.fetch("nvcc") / "bin"), os.environ["PATH"], str(tools)]),
    }


def build(folder: Path) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | CONTENTS | toolchain(Path(scratch))

        def run(*arguments: str | Path) -> None:
            subprocess.run([sys.executable, "-m", *arguments], env=environment, check=True)

        # By way of an sdist, so that no stale file of an earlier build gets in.
        run("build", "--no-isolation", f"--outdir={scratch}", ROOT)
        (draft,) = Path(scratch).glob("*.whl")
        policy = [f"--plat={PLATFORM}", "--only-plat", "--exclude=libtensorflow_*"]
        run("auditwheel", "repair", *policy, f"--wheel-dir={folder}", draft)
    wheel = folder / draft.name.replace("linux_x86_64", PLATFORM)
    if wheel.stat().st_size > MAX_BYTES:
        sys.exit(f"keras-scan: {wheel} has over {MAX_BYTES:,} bytes, which PyPI would refuse.")
    return wheel


if __name__ == "__main__":
    print(build(ROOT / "dist"))
