"""Turns arguments as people write them into tensors and integers, or says what is wrong."""

import contextlib
import operator
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_ops._forms.dtypes import NATIVE_INTEGERS

Values: TypeAlias = tf.Tensor | tf.RaggedTensor


def as_values(value: Any, dtype_hint: tf.DType | None = None) -> Values:
    if isinstance(value, tf.Tensor | tf.RaggedTensor):
        return value
    if dtype_hint is not None and any(_is_numpy_complex(leaf) for leaf in tf.nest.flatten(value)):
        dtype_hint = None  # NumPy would take the hint, and drop the imaginary parts.
    if isinstance(value, list | tuple):  # A list of Keras variables does not convert as a whole.
        value = tf.nest.map_structure(
            lambda item: tf.convert_to_tensor(item) if hasattr(item, "__tf_tensor__") else item,
            value,
        )
    return tf.convert_to_tensor(value, dtype_hint=dtype_hint)


def _is_numpy_complex(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "c"


def refuse_keras_tensors(function: str, remedy: str, *arguments: Any) -> None:
    """Symbolic tensors hold no values, so only a layer can take them."""
    for argument in arguments:
        if argument is None or isinstance(argument, tf.Tensor | tf.RaggedTensor):
            continue
        for leaf in tf.nest.flatten(argument):
            if type(leaf).__name__ == "KerasTensor":  # This package does not import Keras.
                raise ValueError(
                    f"`tf_ops.{function}` cannot take a KerasTensor. While building a model, "
                    f"{remedy}. Received: {leaf}"
                )


def as_integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    constant = tf.get_static_value(value) if tf.is_tensor(value) else value
    if not isinstance(constant, bool | np.bool_):
        with contextlib.suppress(TypeError):
            return operator.index(constant)
    raise TypeError(f"`{name}` must be an integer or a constant tensor. Received: {name}={value!r}")


def as_flag(value: Any, name: str) -> bool:
    if type(value) is bool:
        return value
    constant = tf.get_static_value(value) if tf.is_tensor(value) else value
    if isinstance(constant, int | np.bool_ | np.integer) and constant in (0, 1):
        return bool(constant)
    raise TypeError(f"`{name}` must be True or False. Received: {name}={value!r}")


def as_axis(axis: Any, shape: Any) -> int:
    """Checks an axis, and makes it non-negative if the rank is known."""
    axis = as_integer(axis, "axis")
    rank = tf.TensorShape(shape).rank if isinstance(shape, tuple | list) else shape.rank
    if rank is None:
        return int(axis)
    if not -rank <= axis < rank:
        raise ValueError(
            f"`axis` must be in [{-rank}, {rank}) for shape {shape}. Received: axis={axis}"
        )
    return int(axis % rank)


def as_segment_ids(segment_ids: Any, x: Values, axis: int) -> tf.Tensor | None:
    if segment_ids is None:
        return None
    if isinstance(x, tf.RaggedTensor) or isinstance(segment_ids, tf.RaggedTensor):
        raise ValueError(
            "`segment_ids` is for dense input; a ragged tensor's rows are already its segments. "
            f"Received: `segment_ids`, and input of shape {x.shape}"
        )
    ids = as_values(segment_ids)
    is_empty_list = isinstance(segment_ids, list | tuple) and ids.shape.num_elements() == 0
    if not (ids.dtype.is_integer or is_empty_list):
        raise TypeError(f"`segment_ids` must be integers. Received: dtype={ids.dtype.name}")
    if x.shape.rank is not None and not ids.shape.is_compatible_with(x.shape[: axis + 1]):
        raise ValueError(
            "`segment_ids` must have the input's shape up to and including `axis`, "
            f"{x.shape[: axis + 1]}. Received: segment_ids.shape={ids.shape}"
        )
    return ids if ids.dtype in NATIVE_INTEGERS else tf.cast(ids, tf.int64)
