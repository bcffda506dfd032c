"""Builds the native library into a package folder. As a script, into the checkout's own tf_ops/."""

import fcntl
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bazel import conda, cuda_toolkit, launcher

LIBRARY, RECORD = "_native.so", "_build.json"
TENSORFLOW_SERIES = "2.22"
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


def build(package: Path) -> None:
    """Writes the library, unless the build is portable, and the record that describes it."""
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
        tensorflow_path, record["tensorflow"] = _find_tensorflow()
        try:
            toolkit = cuda_toolkit.choose()
            _replace(package / LIBRARY, _compile(tensorflow_path, toolkit))
        except conda.FetchError as error:
            raise BuildError(
                f"{error}. Check the connection, or put that tool on PATH (Bazel must be version "
                f"{launcher.VERSION}). {_OR_PORTABLE}"
            ) from None
        except cuda_toolkit.ToolkitError as error:
            raise BuildError(str(error)) from None
        if toolkit:
            record.update(cuda=toolkit["version"], cuda_architectures=toolkit["architectures"])
    _replace(package / RECORD, json.dumps(record).encode())


def _find_tensorflow() -> tuple[Path, str]:
    """Its folder and version, without the seconds that importing it takes."""
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise BuildError(f"TensorFlow {TENSORFLOW_SERIES} is not installed. Run `make setup`.")
    folder = Path(spec.origin).parent
    installed = importlib.metadata.distributions(path=[str(folder.parent)])
    version = next(
        d.version for d in installed if d.name.replace("_", "-") in ("tensorflow", "tensorflow-cpu")
    )
    if not version.startswith(TENSORFLOW_SERIES + "."):
        raise BuildError(
            f"the native kernels need TensorFlow {TENSORFLOW_SERIES}, and {version} is installed. "
            f"Install that version. {_OR_PORTABLE}"
        )
    return folder, version


def _compile(tensorflow_path: Path, toolkit: cuda_toolkit.Toolkit | None) -> bytes:
    bazel = launcher.command()
    cuda = f"CUDA {toolkit['version']}" if toolkit else "no CUDA"
    print(f"keras-scan: compiling, with {cuda}. The first time takes some minutes.", flush=True)
    environment = os.environ | {
        "KERAS_SCAN_TENSORFLOW_PATH": str(tensorflow_path),
        "KERAS_SCAN_CUDA_TOOLKIT": json.dumps(toolkit),
    }
    # Bazel locks only while it runs. Another build must not replace the result before it is read.
    with (launcher.ROOT / "WORKSPACE").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = [*bazel, "build", "//:keras_scan"]
        if subprocess.run(command, cwd=launcher.ROOT, env=environment).returncode != 0:
            without_cuda = "KERAS_SCAN_CUDA=0 builds without CUDA. " if toolkit else ""
            raise BuildError(f"Bazel failed; see its errors above. {without_cuda}{_OR_PORTABLE}")
        library = (launcher.ROOT / "bazel-bin/tf_ops" / LIBRARY).read_bytes()
        if not launcher.ROOT.joinpath(".venv").exists():
            # A one-off install leaves no server running.
            subprocess.run([*bazel, "shutdown"], cwd=launcher.ROOT, capture_output=True)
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
