"""Builds the native library into a package folder. As a script, into the checkout's own tf_ops/."""

import fcntl
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bazel import conda, cuda_toolkit, launcher, tensorflow_wheel

LIBRARY, RECORD = "_native.so", "_build.json"
_OR_PORTABLE = "Or set KERAS_SCAN_PORTABLE=1 to install on stock TensorFlow ops, with no compiler."


class BuildError(RuntimeError):
    """The library cannot be built here. The message gives the remedy."""


def is_portable() -> bool:
    return os.environ.get("KERAS_SCAN_PORTABLE", "0") not in ("", "0")


def check_machine() -> None:
    """Fails before anything is downloaded if this machine cannot build the library."""
    machine = f"{platform.system()} on {platform.machine()}"
    if machine not in ("Linux on x86_64", "Linux on aarch64"):
        raise BuildError(
            f"the native kernels need Linux on x86_64 or aarch64, and this is {machine}. Set "
            "KERAS_SCAN_PORTABLE=1 to install on stock TensorFlow ops."
        )
    compiler = os.environ.get("CXX", "g++")
    if not shutil.which(compiler):
        raise BuildError(
            f"the C++ compiler `{compiler}` was not found. Install it (on Debian or Ubuntu, "
            f"`apt-get install g++`). {_OR_PORTABLE}"
        )


def build(package: Path, tensorflow: tensorflow_wheel.Wheel | None = None) -> None:
    """Writes the library, unless the build is portable, and the record that describes it.

    By default it is for the TensorFlow that this process would import.
    """
    project = (launcher.ROOT / "pyproject.toml").read_text()
    (version,) = re.findall(r'^version = "(.*)"$', project, re.MULTILINE)
    record: dict[str, object] = {
        "version": version,
        "tensorflow": None,
        "cuda": None,
        "cuda_architectures": [],
    }
    package.mkdir(parents=True, exist_ok=True)
    if is_portable():
        (package / LIBRARY).unlink(missing_ok=True)
    else:
        check_machine()
        tensorflow = check_tensorflow(tensorflow or tensorflow_wheel.importable())
        record["tensorflow"] = tensorflow.version
        try:
            toolkit = cuda_toolkit.choose()
            _replace(package / LIBRARY, _compile(tensorflow.folder, toolkit))
        except conda.FetchError as error:
            raise BuildError(
                f"{error}. Check the connection, or put Bazel {launcher.VERSION} on PATH and set "
                f"KERAS_SCAN_HIGHWAY to a prefix with Highway 1.3's headers. {_OR_PORTABLE}"
            ) from None
        except cuda_toolkit.ToolkitError as error:
            raise BuildError(str(error)) from None
        if toolkit:
            record.update(cuda=toolkit["version"], cuda_architectures=toolkit["architectures"])
    _replace(package / RECORD, json.dumps(record).encode())


def check_tensorflow(tensorflow: tensorflow_wheel.Wheel | None) -> tensorflow_wheel.Wheel:
    if tensorflow is None:
        raise BuildError("TensorFlow is not installed. Install it first, or run `make setup`.")
    if tensorflow.series not in tensorflow_wheel.SERIES:
        raise BuildError(
            f"the native kernels need TensorFlow {', '.join(tensorflow_wheel.SERIES)}, and "
            f"{tensorflow.version} is installed. Install one of those. {_OR_PORTABLE}"
        )
    return tensorflow


def _compile(tensorflow_path: Path, toolkit: cuda_toolkit.Toolkit | None) -> bytes:
    command = launcher.command_for("build", "//:keras_scan")
    cuda = f"CUDA {toolkit['version']}" if toolkit else "no CUDA"
    print(f"keras-scan: compiling, with {cuda}. The first time takes some minutes.", flush=True)
    environment = os.environ | {
        "KERAS_SCAN_TENSORFLOW_PATH": str(tensorflow_path),
        "KERAS_SCAN_CUDA_TOOLKIT": json.dumps(toolkit),
        "KERAS_SCAN_HIGHWAY": os.environ.get("KERAS_SCAN_HIGHWAY") or str(conda.fetch("highway")),
    }
    # Bazel locks only while it runs. Another build must not replace the result before it is read.
    with (launcher.ROOT / "WORKSPACE").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(command, cwd=launcher.ROOT, env=environment).returncode != 0:
            without_cuda = "KERAS_SCAN_CUDA=0 builds without CUDA. " if toolkit else ""
            raise BuildError(f"Bazel failed; see its errors above. {without_cuda}{_OR_PORTABLE}")
        library = (launcher.ROOT / "bazel-bin/tf_ops" / LIBRARY).read_bytes()
        if not launcher.ROOT.joinpath(".venv").exists():
            # A one-off install leaves no server running.
            subprocess.run(launcher.command_for("shutdown"), cwd=launcher.ROOT, capture_output=True)
    return library


def _replace(path: Path, content: bytes) -> None:
    """Writes whole or not at all, and never under a process that has the old file loaded."""
    if path.exists() and path.read_bytes() == content:
        return
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
    os.chmod(draft.name, 0o644)
    os.replace(draft.name, path)


if __name__ == "__main__":
    try:
        build(launcher.ROOT / "tf_ops")
    except BuildError as error:
        sys.exit(f"keras-scan: {error}")
