"""Runs every docstring example, and every Python snippet of the README and the manual."""

import doctest
import inspect
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers
import tf_ops
from tests.support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = {
    name: getattr(package, name) for package in (tf_ops, keras_layers) for name in package.__all__
}


def snippets(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    )


@pytest.mark.parametrize("name", sorted(set(PUBLIC) - {"export_saved_model"}))
def test_docstring_examples(name):
    names = {"keras": keras, "keras_layers": keras_layers, "np": np, "tf": tf, "tf_ops": tf_ops}
    examples = doctest.DocTestParser().get_doctest(
        inspect.getdoc(PUBLIC[name]), names, name, None, 0
    )
    results = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("page", filter(snippets, PAGES), ids=lambda page: page.name)
def test_snippets(page, tmp_path):
    run_python(snippets(page), cwd=tmp_path, PYTHONPATH=str(ROOT))


def reference_entry(name):
    """The row that defines a public name in the reference, and paragraphs that start with it."""
    text = (ROOT / "docs/api.md").read_text()
    rows = re.findall(rf"^\| ((?:`[^`|]*`, )*`{name}[`(][^|]*)\|", text, re.MULTILINE)
    return " ".join(rows[:1] + re.findall(rf"^`{name}` .*?\n\n", text, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_gives_each_name_with_its_own_arguments(name):
    member, entry = PUBLIC[name], reference_entry(name)
    parameters = inspect.signature(
        member.__init__ if inspect.isclass(member) else member
    ).parameters
    assert {name, *parameters} - {"self", "kwargs"} <= set(re.findall(r"\w+", entry))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
