"""Connectionist temporal classification."""

from tf_ops._ctc import gradients, portable  # noqa: F401  They register themselves.
