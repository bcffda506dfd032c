"""Fetches pinned build tools from conda-forge into the user's cache.

As a script, prints the folder that holds the named tool: `python -m bazel.conda gtest`.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

TOOLS = {
    "actionlint": ("actionlint=1.7.12",),
    "bazel": ("bazel=7.7.1",),
    "buildifier": ("buildifier=8.5.1",),
    "gtest": ("gtest=1.17",),
    "highway": ("libhwy=1.3.0",),
    "manylinux": ("gxx_impl_linux-64=12", "sysroot_linux-64=2.28", "patchelf"),
    # The newest toolkit that runs on the drivers and GPUs that TensorFlow supports.
    "nvcc": ("cuda-nvcc-impl=12.9", "cuda-cudart-static=12.9"),
    "nvdisasm": ("cuda-nvdisasm=13.0",),
    # For CI and `make versions`.
    **{f"python3.{minor}": (f"python=3.{minor}", "python-gil") for minor in (11, 13, 14)},
}


class FetchError(RuntimeError):
    """A tool could not be fetched."""


def cache_folder() -> Path:
    """Where fetched tools and Bazel's outputs are kept between builds."""
    if chosen := os.environ.get("KERAS_SCAN_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keras-scan"


def fetch(tool: str) -> Path:
    """Returns the prefix that holds `tool`, installing it on first use."""
    specs = TOOLS[tool]
    prefix = cache_folder() / f"{tool}-{hashlib.sha256(repr(specs).encode()).hexdigest()[:8]}"
    # A conda prefix cannot be moved into place, so a marker written last says that it is whole.
    complete = prefix / ".complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"keras-scan: fetching {', '.join(specs)} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_install(specs, prefix))
            except Exception as error:  # rattler's errors share no narrower base.
                raise FetchError(f"could not fetch {tool} from conda-forge ({error})") from error
            complete.touch()
    return prefix


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler  # Not needed once the tools are cached.

    downloads = cache_folder() / "downloads"
    records = await rattler.solve(
        [os.environ.get("KERAS_SCAN_CONDA_CHANNEL", "conda-forge")],
        list(specs),
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    try:
        print(fetch(sys.argv[1]), flush=True)
    except FetchError as error:
        sys.exit(f"keras-scan: {error}")
    # Just after an install, one of rattler's threads may still want the interpreter. Shutting that
    # down under it can crash the process.
    os._exit(0)
