"""Connects pip to Bazel. The rest of the packaging is in pyproject.toml."""

import os
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).parent))
from bazel import native_library

IS_NATIVE = not native_library.is_portable()
TENSORFLOW = os.environ.get("KERAS_SCAN_TENSORFLOW", "tensorflow")
# The library fits one minor version of TensorFlow; the portable forms fit any that runs Keras 3.
TENSORFLOW += f"=={native_library.TENSORFLOW_SERIES}.*" if IS_NATIVE else ">=2.18"


class BuildWithBazel(build_py):
    def run(self) -> None:
        super().run()
        root = Path(__file__).parent if self.editable_mode else Path(self.build_lib)
        native_library.build(root / "tf_ops")


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return IS_NATIVE


class WheelForAnyPython(bdist_wheel):
    """The library links to TensorFlow and not to Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


try:
    if IS_NATIVE:
        native_library.check_machine()
    setup(
        cmdclass={"build_py": BuildWithBazel, "bdist_wheel": WheelForAnyPython},
        distclass=PlatformDistribution,
        install_requires=[TENSORFLOW, "keras>=3.16,<4", "numpy"],
        setup_requires=[TENSORFLOW, "py-rattler>=0.30"] if IS_NATIVE else [],
    )
except native_library.BuildError as error:
    sys.exit(f"keras-scan: {error}")
