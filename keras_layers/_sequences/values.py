"""The values of a tensor, alike for dense and ragged ones."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._for_layers import Values, select, take


def flat_values(x: Values) -> tf.Tensor:
    return x.flat_values if isinstance(x, tf.RaggedTensor) else x


def with_values(like: Values, values: tf.Tensor) -> Values:
    return like.with_flat_values(values) if isinstance(like, tf.RaggedTensor) else values


def map_values(fn: Callable[[tf.Tensor], tf.Tensor], x: Values) -> Values:
    """Applies `fn` to a dense tensor, or to the flat values of a ragged one."""
    return with_values(x, fn(flat_values(x)))


def with_trailing_axes(x: tf.Tensor, count: int) -> tf.Tensor:
    """Not by slicing, which LiteRT lacks for booleans."""
    for _ in range(count):
        x = tf.expand_dims(x, -1)
    return x


def keep_where(mask: Values | None, x: Values, fill: Any = None) -> Values:
    """`x` where `mask`, which covers its leading axes, and elsewhere `fill` or else zeros."""
    if mask is None:
        return x
    keep = with_trailing_axes(flat_values(mask), len(x.shape) - len(mask.shape))
    return map_values(lambda values: select(keep, values, _as_type_of(values, fill)), x)


def take_or_fill(
    values: tf.Tensor, indices: tf.Tensor, valid: tf.Tensor, fill: Any = None
) -> tf.Tensor:
    """`values[indices]` where `valid`, and elsewhere `fill` or else zeros."""
    step_shape = tf.shape(values)[1:]
    filler = tf.broadcast_to(_as_type_of(values, fill), tf.concat([[1], step_shape], 0))
    sources = tf.reshape(tf.where(valid, indices + 1, tf.zeros_like(indices)), [-1])
    taken = take(tf.concat([filler, values], 0), sources)
    taken = tf.reshape(taken, tf.concat([tf.shape(indices), step_shape], 0))
    taken.set_shape(indices.shape + values.shape[1:])
    return taken


def _as_type_of(values: tf.Tensor, fill: Any) -> tf.Tensor:
    return tf.zeros([], values.dtype) if fill is None else tf.cast(fill, values.dtype)


def lowest_of(x: tf.Tensor) -> tf.Tensor:
    """A scalar that neither 0 nor any value is below. Unlike -inf, it can be quantized."""
    return tf.minimum(tf.reduce_min(keep_where(tf.equal(x, x), tf.stop_gradient(x))), 0)


def negligible_beside(x: tf.Tensor) -> tf.Tensor:
    """Likewise, a scalar whose exponential is exactly 0 beside that of any value."""
    return 2 * lowest_of(x) - (800 if x.dtype == tf.float64 else 120)
