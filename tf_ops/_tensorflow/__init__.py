"""Ways around TensorFlow's graphs, and every use of its private names."""
