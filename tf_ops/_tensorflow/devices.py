"""Which GPU new ops go to. Nothing here starts TensorFlow's devices, so settings stay open."""

import functools

import tensorflow as tf

from tf_ops._tensorflow import private


def gpu_of_new_ops() -> int | None:
    """CUDA's number for the GPU that ops created now will run on, or None if that is no GPU.

    A traced function that names no device is taken to run where it was first called.
    """
    if not (present := _physical_gpus()):
        return None
    device = private.requested_device()
    visible = tf.config.get_visible_devices("GPU")
    logical = [
        number
        for number, gpu in enumerate(present)
        if gpu in visible
        for _ in tf.config.get_logical_device_configuration(gpu) or [None]
    ]
    if not logical or device.device_type not in (None, "GPU"):
        return None
    index = device.device_index or 0
    # TensorFlow's soft placement replaces a GPU that does not exist with the first.
    return logical[index if index < len(logical) else 0]


@functools.cache
def _physical_gpus() -> list[tf.config.PhysicalDevice]:
    return list(tf.config.list_physical_devices("GPU"))
