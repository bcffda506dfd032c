"""The rules that keep the parts of the code apart."""

import pkgutil
import shutil
import subprocess
import sys

import pytest

import tf_ops
from tests.support import ROOT, needs_native_build, run_python

PRIVATE = {module.name for module in pkgutil.iter_modules(tf_ops.__path__)}


@pytest.mark.parametrize("name", sorted(PRIVATE))
def test_the_linter_lets_the_layers_import_one_internal_module(name):
    command = [sys.executable, "-m", "ruff", "check", "--stdin-filename=keras_layers/new.py"]
    code = f"from tf_ops import {name}\n"
    report = subprocess.run(command, input=code, cwd=ROOT, capture_output=True, text=True).stdout
    assert ("TID251" in report) == (name != "_for_layers")


@pytest.mark.thorough
def test_another_keras_backend_is_refused_in_one_message():
    pytest.importorskip("jax")
    code = "try: import keras_layers\nexcept ImportError as error: print(error)"
    assert "need Keras's TensorFlow backend" in run_python(code, KERAS_BACKEND="jax")


@pytest.mark.thorough
@needs_native_build
def test_a_combiner_without_a_record_is_an_import_error(tmp_path):
    package = shutil.copytree(ROOT / "tf_ops", tmp_path / "tf_ops")
    with (package / "_scans/combiners.py").open("a") as records:
        records.write('del COMBINERS["min"]')
    code = "try: import tf_ops\nexcept ImportError as error: print(error)"
    assert "['min'] are in only one of" in run_python(code, cwd=tmp_path)
