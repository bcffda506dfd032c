"""Applying an op in the form that suits where it will run, and differentiating it."""

from tf_ops._dispatch import vectorization  # noqa: F401  It registers itself.
