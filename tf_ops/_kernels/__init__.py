"""The native library: loading it, calling it, and differentiating its ops."""

from tf_ops._kernels import gradients, vectorization  # noqa: F401  They register themselves.
