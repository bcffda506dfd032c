"""The kernels' library, and what every framework needs to call it. Nothing here imports one."""
