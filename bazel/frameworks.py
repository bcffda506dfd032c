"""Finds the TensorFlow to build for, without the seconds that importing it takes."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from bazel import conda

# Each minor version needs a binding of its own. `make versions` tests them.
SERIES = ("2.20", "2.21", "2.22")

_FIND = """
import importlib.metadata, json
names = ("tensorflow", "tensorflow-cpu", "tensorflow_cpu")
found = [d for d in importlib.metadata.distributions() if d.name in names][:1]
print(json.dumps([[d.name, d.version, str(d.locate_file("tensorflow"))] for d in found]))
"""


class Wheel(NamedTuple):
    name: str
    version: str
    folder: Path

    @property
    def series(self) -> str:
        return ".".join(self.version.split(".")[:2])


def importable() -> Wheel | None:
    """The one that this process would import."""
    return _find()


def outside_isolation() -> Wheel | None:
    """The one that is installed for this Python, which pip hides from a build by PYTHONPATH."""
    return _find("-E")


def fetch(series: str) -> Wheel:
    """The first release of a series, for its headers and libraries, in the user's cache."""
    folder = conda.cache_folder() / f"tensorflow-{series}"
    wheel = Wheel("tensorflow-cpu", f"{series}.0", folder / "tensorflow")
    if not wheel.folder.exists():
        draft = folder.with_name(f"{folder.name}-draft")
        for_any_python = ["--python-version=3.12", "--only-binary=:all:", "--no-deps"]
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
        requirement = f"{wheel.name}=={wheel.version}"
        target = ["--upgrade", f"--target={draft}"]  # Over what an interrupted fetch has left.
        subprocess.run([*install, *for_any_python, *target, requirement], check=True)
        draft.rename(folder)
    return wheel


def _find(*flags: str) -> Wheel | None:
    found = json.loads(subprocess.check_output([sys.executable, *flags, "-c", _FIND]))
    return next(
        (Wheel(name.replace("_", "-"), version, Path(folder)) for name, version, folder in found),
        None,
    )
