"""As if TensorFlow were not installed, and the CPU were four devices."""

import sys

import jax

sys.modules["tensorflow"] = None
jax.config.update("jax_num_cpu_devices", 4)
# Only LLVM's passes over the stock ops' machine code, which take a third of these tests' time.
jax.config.update("jax_disable_most_optimizations", True)
