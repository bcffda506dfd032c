"""As if TensorFlow were not installed, and the CPU were four devices."""

import sys

import jax

sys.modules["tensorflow"] = None
jax.config.update("jax_num_cpu_devices", 4)
