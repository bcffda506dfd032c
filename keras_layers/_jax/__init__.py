"""The JAX backend, and what only it needs."""
