"""Runs the README's example on an installed copy."""

import json
import sys
from pathlib import Path

from tests.manual import snippets
from tests.support import ROOT, run

README_EXAMPLE = (
    snippets(ROOT / "README.md")
    + """
import json, numpy as np, tf_ops
loaded = tf.saved_model.load("out/tagger")
served = loaded.serve(words.values, words.row_splits)
np.testing.assert_allclose(served["values"], model(words).values, atol=1e-5)
assert history.history["loss"][-1] < history.history["loss"][0]
assert tf.function(tf_ops.cummax, jit_compile=True)(tf.constant([2, 1])).numpy().tolist() == [2, 2]
print(json.dumps(tf_ops.build_info() | {"file": tf_ops.__file__}))
"""
)


def run_example(folder, python=sys.executable, **environment):
    """Returns `build_info()` of the copy that is installed in the folder."""
    printed = run(python, "-c", README_EXAMPLE, cwd=folder, **environment)
    info = json.loads(printed.splitlines()[-1])
    assert Path(info["file"]).is_relative_to(folder)
    return info


def new_environment(folder):
    """Its Python, and a function that installs into it."""
    run(sys.executable, "-m", "venv", folder / "venv")
    python = folder / "venv/bin/python"
    return python, lambda *what, **environment: run(
        python, "-m", "pip", "install", "--no-compile", *what, **environment
    )
