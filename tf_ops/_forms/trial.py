"""Whether the kernels run on this machine's GPUs, found by launching one."""

import functools

import tensorflow as tf

from tf_ops._forms.primitives import Route
from tf_ops._kernels import calls, library
from tf_ops._tensorflow import private


@functools.cache
def why_a_gpu_is_unserved() -> str | None:
    """The cause and the remedy, or None if the kernels run on every GPU that TensorFlow sees."""
    if not tf.config.get_visible_devices("GPU"):
        return None
    reinstall = "reinstall it on this machine with KERAS_SCAN_CUDA=1"
    if library.BUILD["cuda"] is None:
        return f"It was built without CUDA. To get the kernels, {reinstall}."
    for gpu in tf.config.list_logical_devices("GPU"):
        if error := _launch_error(gpu.name):
            architectures = ", ".join(f"sm_{n}" for n in library.BUILD["cuda_architectures"])
            return (
                f"It was built with CUDA {library.BUILD['cuda']} for {architectures}, and a trial "
                f'on {gpu.name} failed with "{error}". Update the driver, or {reinstall}, which '
                "picks a toolkit that fits the GPU and the driver."
            )
    return None


def _launch_error(device: str) -> str | None:
    with private.running_eagerly(), tf.device(device):
        try:
            calls.scan("sum", tf.constant([1.0]), Route(0, False), exclusive=False).numpy()
        except tf.errors.InternalError as error:
            # Without the names of the function and the op, which TensorFlow puts around it.
            return str(error.message).rpartition("}} ")[2].partition(" [Op:")[0]
    return None
