"""What the native kernels and their portable twins share, and the choice between them."""
