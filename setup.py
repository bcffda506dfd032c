"""Connects pip to Bazel. The rest of the packaging is in pyproject.toml."""

import os
import sys
from pathlib import Path

from packaging.requirements import Requirement
from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).parent))
from bazel import frameworks, native_library

FETCHER = "py-rattler>=0.30"
NUMPY = "numpy>=2,<2.6"  # TensorFlow allows 2.6, but cannot be imported beside it.
IS_NATIVE = not native_library.is_portable()
REQUESTED = Requirement(os.environ.get("KERAS_SCAN_TENSORFLOW", "tensorflow"))
IS_FOR_ALL = REQUESTED.name == "all"


def users_tensorflow() -> frameworks.Wheel | None:
    """What the user has installed, unless they ask for something else."""
    wheel = frameworks.outside_isolation()
    if wheel and "KERAS_SCAN_TENSORFLOW" in os.environ:
        return (
            wheel if wheel.name == REQUESTED.name and wheel.version in REQUESTED.specifier else None
        )
    return wheel


def requirements() -> tuple[list[str], list[str]]:
    """Any TensorFlow that the package depends on, and all that its build does."""
    if not IS_NATIVE:  # The portable forms fit any version that runs Keras 3.
        name = USERS.name if USERS else REQUESTED.name
        return [] if IS_FOR_ALL else [f"{name}{REQUESTED.specifier & '>=2.18'}"], []
    native_library.check_machine()
    if IS_FOR_ALL:  # To name tensorflow would install it over tensorflow-cpu.
        return [], [FETCHER, "pip"]
    if USERS:
        return [f"{USERS.name}=={native_library.check_tensorflow(USERS).series}.*"], [FETCHER]
    oldest, *_, newest = frameworks.SERIES
    to_fetch = f"{REQUESTED.name}{REQUESTED.specifier & f'>={oldest},<={newest}.99'}"
    fetched = frameworks.importable()  # None until pip has read the build's requirements.
    return [f"{fetched.name}=={fetched.series}.*" if fetched else to_fetch], [FETCHER, to_fetch]


USERS = users_tensorflow()


def tensorflows_to_bind() -> list[frameworks.Wheel]:
    if IS_FOR_ALL:
        return list(map(frameworks.fetch, frameworks.SERIES))
    return [USERS] if USERS else []


class BuildWithBazel(build_py):
    def run(self) -> None:
        super().run()
        root = Path(__file__).parent if self.editable_mode else Path(self.build_lib)
        native_library.build(root, tensorflows_to_bind() if IS_NATIVE else [])


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return IS_NATIVE


class WheelForAnyPython(bdist_wheel):
    """No library links to Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


try:
    tensorflow, build_requirements = requirements()
    setup(
        cmdclass={"build_py": BuildWithBazel, "bdist_wheel": WheelForAnyPython},
        distclass=PlatformDistribution,
        install_requires=[*tensorflow, "keras>=3.16,<4", "ml-dtypes", NUMPY],
        setup_requires=build_requirements,
    )
except native_library.BuildError as error:
    sys.exit(f"keras-scan: {error}")
