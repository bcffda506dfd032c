"""The running reductions and the linear recurrence. Each is part of the other's gradients."""

from tf_ops._scans import gradients, portable  # noqa: F401  They register themselves.
