"""The matrix recurrences and the causal convolution."""

from tf_ops._mixers import (  # noqa: F401  They register themselves.
    gradients,
    portable_convolution,
    portable_recurrences,
)
