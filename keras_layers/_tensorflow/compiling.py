"""Compiling a function that is called from a Python loop. The backend for JAX has the same."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_layers._keras.shapes import Shape
from tf_ops._tensorflow.converters import is_asked_to_be_portable
from tf_ops._tensorflow.private import call_with_closure, may_be_recorded, requested_device


def may_compile(inputs: Sequence[Any]) -> bool:
    """Whether nothing is tracing or differentiating the call, or choosing the forms of its ops."""
    return (
        tf.executing_eagerly()
        and not may_be_recorded()
        and not is_asked_to_be_portable()
        and not any(isinstance(x, tf.SparseTensor) for x in inputs)
    )


def compiled(
    function: Callable[..., Any],
    specs: list[tuple[Shape, str]],
    variables: list[keras.Variable],
    uses_xla: bool,
) -> Callable[..., Any]:
    """For tensors of these shapes and types. It reads the variables' values at each call."""
    signature = [tf.TensorSpec(*spec) for spec in specs]

    @functools.cache  # The forms of the ops depend on it.
    def on_device(_: tf.DeviceSpec) -> Any:
        return tf.function(
            function, input_signature=signature, jit_compile=uses_xla
        ).get_concrete_function()

    def call(*inputs: tf.Tensor) -> Any:
        traced = on_device(requested_device())
        # Matching the arguments again would take as long as a small model does.
        return call_with_closure(traced, inputs, traced.captured_inputs)

    return call


def in_type(x: Any, dtype: str) -> tf.Tensor:
    if isinstance(x, tf.Tensor) and x.dtype == dtype:
        return x
    if isinstance(x, np.ndarray):  # A cast would be one more call of TensorFlow.
        return tf.constant(x.astype(tf.as_dtype(dtype).as_numpy_dtype, copy=False))
    return tf.cast(tf.convert_to_tensor(x), dtype)
