"""Channel selection."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops import _ragged
from tf_ops._forms import choice
from tf_ops._forms.dtypes import NATIVE_FLOATS
from tf_ops._functions.arguments import Values, as_axis, as_values, refuse_keras_tensors
from tf_ops._tensorflow.graphs import name_scope
from tf_ops._tensorflow.private import without_autograph


@without_autograph
def select_channels(x: Any, indices: Any, axis: Any = -1, name: str | None = None) -> Values:
    """Takes the given channels of `x`, with a static result shape and a dense gradient.

    >>> tf_ops.select_channels([[10, 11, 12]], [2, 0, -1]).numpy()
    array([[12, 10, 12]], dtype=int32)

    Args:
        x: A tensor or ragged tensor of numbers or booleans.
        indices: Integers that are known while tracing, in any order. They may repeat, and negative
            ones count from the end.
        axis: The channel axis. It must be dense, or uniform in fact.
        name: A name scope for the ops.

    Returns:
        `x` with one channel for each index.
    """
    refuse_keras_tensors("select_channels", "use the layer `keras_layers.ChannelMask`", x)
    with name_scope(name, "select_channels"):
        x = as_values(x)
        dtype = x.dtype
        if not (dtype in NATIVE_FLOATS or dtype.is_integer or dtype.is_complex or dtype.is_bool):
            raise TypeError(f"`x` must hold numbers or booleans. Received: dtype={dtype.name}")
        axis = as_axis(axis, x.shape)
        indices = _as_indices(indices)
        if isinstance(x, tf.RaggedTensor) and axis == 0:
            raise ValueError("`axis` must be a dense axis of ragged `x`. Received: axis=0")
        x = _ragged.with_ragged_rank(x, axis - 1) if axis > 0 else x
        flat = _ragged.flatten(x, axis)

        needed = int(np.maximum(indices, ~indices).max(initial=-1)) + 1
        channels = None if x.shape.rank is None else x.shape[axis]
        if channels is not None and needed > channels:
            raise ValueError(
                f"`indices` must be in [{-channels}, {channels}) for shape {x.shape} and axis "
                f"{axis}. Received: indices={indices.tolist()}"
            )
        select = choice.current().select
        return flat.restore(select(flat.values, tf.constant(indices), flat.axis, needed))


def take(values: Values, indices: tf.Tensor, axis: int = 0) -> Values:
    """`tf.gather` for a vector of computed indices, with a dense and repeatable gradient."""
    if isinstance(values, tf.RaggedTensor) or values.dtype == tf.string:
        return tf.gather(values, indices, axis=axis)
    return choice.current().select(values, indices, axis)


def _as_indices(indices: Any) -> np.ndarray:
    constant = tf.get_static_value(indices) if tf.is_tensor(indices) else indices
    if constant is None:
        raise TypeError(f"`indices` must be known while tracing. Received: indices={indices!r}")
    array = np.asarray(constant)
    if array.size > 0 and array.dtype.kind not in "iu":
        raise TypeError(f"`indices` must be integers. Received: indices={indices!r}")
    if array.ndim > 1 or not ((array > -(2**62)) & (array < 2**62)).all():
        raise ValueError(
            f"`indices` must be a flat list of channels. Received: indices={indices!r}"
        )
    return array.astype(np.int64).reshape(-1)
