"""The kernels' twins, made of stock TensorFlow ops."""
