"""The rules that keep the parts of the code apart."""

import pkgutil
import subprocess
import sys

import pytest

import tf_ops
from tests.support import ROOT, run_python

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
