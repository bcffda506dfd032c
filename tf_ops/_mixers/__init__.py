"""The matrix recurrences and the causal convolution."""

from tf_ops._mixers import gate, gradients, portable_convolution, portable_recurrences  # noqa: F401  They register themselves.
