"""The wheel that `make wheel` left in dist. `make test-wheel` builds it and runs these."""

import os
import shutil
import zipfile

import pytest

import tf_ops
from bazel import conda, frameworks, wheel
from tests.manual import JAX_EXAMPLE
from tests.project.installed import new_environment, run_example
from tests.support import ROOT, run

pytestmark = pytest.mark.opt_in

WHEEL = ROOT / f"dist/keras_scan-{tf_ops.build_info()['version']}-py3-none-{wheel.PLATFORM}.whl"


def test_it_holds_no_path_of_the_machine_that_built_it():
    with zipfile.ZipFile(WHEEL) as archive:
        for name in archive.namelist():
            for path in (ROOT, conda.cache_folder()):
                assert os.fsencode(path) not in archive.read(name), name


@pytest.mark.parametrize("package", ["tensorflow", "tensorflow-cpu"])
@pytest.mark.parametrize("series", frameworks.SERIES)
def test_it_runs_with_no_compiler_beside(package, series, tmp_path):
    python, install = new_environment(tmp_path)
    install(f"{package}=={series}.*")
    assert "tensorflow" not in install(WHEEL, PATH="/nowhere").splitlines()[-1]
    info = run_example(tmp_path, python, PATH="/nowhere")
    assert info["native"] and info["cuda"] and info["tensorflow"].startswith(series)
    shutil.rmtree(tmp_path / "venv")  # Each takes 2 GB.


@pytest.mark.parametrize("jax", [f"jax=={frameworks.OLDEST_JAX}", "jax"])
def test_it_runs_with_no_tensorflow_beside(jax, tmp_path):
    python, install = new_environment(tmp_path)
    assert "tensorflow" not in install(jax, "scipy", WHEEL, PATH="/nowhere").splitlines()[-1]
    run(python, "-c", JAX_EXAMPLE, cwd=tmp_path, PATH="/nowhere")
