"""Checks and times the CUDA kernels on a GPU, with nvcc, NumPy and JAX but no TensorFlow."""
