"""Masks, ends and reversal of sequences, alike for dense and ragged tensors."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

import tf_ops
from tf_ops import _ragged
from tf_ops._functions.arguments import Values
from tf_ops._functions.selection import take


def map_values(fn: Callable[[tf.Tensor], tf.Tensor], x: Values) -> Values:
    """Applies `fn` to a dense tensor, or to the flat values of a ragged one."""
    return with_values(x, fn(flat_values(x)))


def with_values(like: Values, values: tf.Tensor) -> Values:
    return like.with_flat_values(values) if isinstance(like, tf.RaggedTensor) else values


def flat_values(x: Values) -> tf.Tensor:
    return x.flat_values if isinstance(x, tf.RaggedTensor) else x


def mask_covering(mask: Any, axis: int) -> Values | None:
    """A Keras mask as booleans, if it has the given axis; otherwise it does not affect a scan."""
    if mask is None or len(mask.shape) <= axis:
        return None
    return map_values(lambda values: tf.cast(values, tf.bool), mask)


def keep_where(mask: Values | None, x: Values, fill: Any) -> Values:
    """`x` where `mask`, which covers its leading axes, and elsewhere `fill`, with no gradient."""
    if mask is None:
        return x
    keep = flat_values(mask)
    if isinstance(x, tf.RaggedTensor) and not isinstance(mask, tf.RaggedTensor):
        raise ValueError(
            f"The mask of a ragged tensor must be ragged. Received: shape {mask.shape}"
        )
    keep = keep[(..., *[tf.newaxis] * (len(x.shape) - len(mask.shape)))]
    return map_values(lambda values: tf.where(keep, values, tf.cast(fill, values.dtype)), x)


def has_started(
    mask: Values | None, axis: int, reverse: bool, exclusive: bool = False
) -> Values | None:
    """Whether a real step has been met at each step."""
    if mask is None:
        return None
    return map_values(lambda count: count > 0, tf_ops.cumsum(mask, axis, exclusive, reverse))


def last_step(y: Values, axis: int, reverse: bool, empty: Any = 0) -> Values:
    """The step of each row that a scan reaches last, or `empty` for a row with no steps."""
    if isinstance(y, tf.RaggedTensor):
        y = _ragged.with_ragged_rank(y, axis)
    if isinstance(y, tf.RaggedTensor) and axis > y.ragged_rank:
        return y.with_flat_values(last_step(y.flat_values, axis - y.ragged_rank, reverse, empty))
    if isinstance(y, tf.RaggedTensor):
        *outer_splits, splits = y.nested_row_splits
        starts, ends = splits[:-1], splits[1:]
        last = take_or_fill(y.flat_values, starts if reverse else ends - 1, starts < ends, empty)
        return tf.RaggedTensor.from_nested_row_splits(last, outer_splits, validate=False)
    if not y.shape[axis]:  # Zero or unknown.
        missing = tf.maximum(1 - tf.shape(y)[axis], 0)
        paddings = [[0, missing if i == axis else 0] for i in range(y.shape.rank)]
        y, shape = tf.pad(y, paddings, constant_values=tf.cast(empty, y.dtype)), y.shape
        y.set_shape(shape[:axis] + [None] + shape[axis + 1 :])
    return y[(*[slice(None)] * axis, 0 if reverse else -1)]


def take_or_fill(
    values: tf.Tensor, indices: tf.Tensor, valid: tf.Tensor, fill: Any = 0
) -> tf.Tensor:
    """`values[indices]` where `valid`, and elsewhere `fill`."""
    step_shape = tf.shape(values)[1:]
    filler = tf.fill(tf.concat([[1], step_shape], 0), tf.cast(fill, values.dtype))
    sources = tf.reshape(tf.where(valid, indices + 1, tf.zeros_like(indices)), [-1])
    taken = take(tf.concat([filler, values], 0), sources)
    taken = tf.reshape(taken, tf.concat([tf.shape(indices), step_shape], 0))
    taken.set_shape(indices.shape + values.shape[1:])
    return taken


def flip_time(x: Values) -> Values:
    """Reverses axis 1."""
    if not isinstance(x, tf.RaggedTensor):
        return tf.reverse(x, [1])
    steps = tf.shape(x.values, x.row_splits.dtype)[0]
    rows = _ragged.step_rows(x.row_splits, steps)
    mirrors = tf.gather(x.row_splits[:-1] + x.row_splits[1:] - 1, rows) - tf.range(steps)
    return x.with_values(take(x.values, mirrors))


def to_ragged(padded: tf.Tensor, mask: tf.Tensor) -> tf.RaggedTensor:
    """The steps of `padded` that `mask`, of shape (batch, time), keeps."""
    shape = tf.shape(padded)
    steps = tf.reshape(padded, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))
    steps.set_shape([None] + padded.shape[2:])
    values = take(steps, tf.where(tf.reshape(mask, [-1]))[:, 0])
    splits = tf.pad(tf.cumsum(tf.reduce_sum(tf.cast(mask, tf.int64), axis=1)), [[1, 0]])
    splits.set_shape([None if padded.shape[0] is None else padded.shape[0] + 1])
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def length_mask(lengths: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.cast(time, lengths.dtype)) < lengths[:, tf.newaxis]
