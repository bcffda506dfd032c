"""The rules that keep the parts of the code apart."""

import pytest

from tests.support import run_python


@pytest.mark.thorough
def test_another_keras_backend_is_refused_in_one_message():
    pytest.importorskip("jax")
    code = "try: import keras_layers\nexcept ImportError as error: print(error)"
    assert "need Keras's TensorFlow backend" in run_python(code, KERAS_BACKEND="jax")
