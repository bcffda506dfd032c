"""The kernels as JAX functions, with their gradients. Nothing here imports Keras."""

from _jax_ops.gradients import apply

__all__ = ["apply"]
