"""The kernels' library, below the public packages. Nothing here imports a framework."""
