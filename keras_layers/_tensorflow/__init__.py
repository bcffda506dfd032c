"""The TensorFlow backend, and what only it needs."""
