"""Reads the manual's pages."""

import re

from bazel.launcher import ROOT

ON_JAX = ROOT / "docs/jax.md"


def snippets(page):
    """All the Python of a page, as one program."""
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    )


JAX_EXAMPLE = (
    snippets(ON_JAX)
    + """
assert history.history["loss"][-1] < history.history["loss"][0]
loaded = keras.saving.load_model("tagger.keras")
np.testing.assert_allclose(loaded.predict(words[1:2, :2]), model(words)[1:2, :2], atol=1e-5)
"""
)
