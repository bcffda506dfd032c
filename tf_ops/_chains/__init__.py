"""Linear chains: conditional random fields and hidden Markov models."""

from tf_ops._chains import gradients, portable  # noqa: F401  They register themselves.
