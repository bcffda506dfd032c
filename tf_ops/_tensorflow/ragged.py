"""Ragged tensors as flat values and row splits, by ops that all have GPU kernels."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._tensorflow.arguments import Values
from tf_ops._tensorflow.assertions import require, valid_row_splits
from tf_ops._tensorflow.converters import may_be_converted, tally
from tf_ops._tensorflow.graphs import on_host
from tf_ops._tensorflow.private import is_tracing_for_xla


def flatten(x: Values, axis: int) -> tuple[tf.Tensor, Segments, Callable[[tf.Tensor], Values]]:
    """`x` as the kernels take it along a checked `axis`, and the way back for a result like it."""
    if not isinstance(x, tf.RaggedTensor):
        return x, Segments(axis), lambda y: y
    if axis < 0:
        raise ValueError(
            "`axis` cannot be negative for ragged input of unknown rank. Count it from the first "
            f"axis. Received: axis={axis}"
        )
    if axis > x.ragged_rank:
        return x.flat_values, Segments(axis - x.ragged_rank), x.with_flat_values
    if axis == x.ragged_rank:
        return x.flat_values, Segments(row_splits=x.nested_row_splits[-1]), x.with_flat_values
    values, segments, _ = flatten(with_ragged_rank(x, axis), axis)
    return values, segments, lambda y: x.with_flat_values(_reshape_as(y, x.flat_values))


_EVEN_FEATURES = "Give every step the same number of features, or work along that axis."


def with_ragged_rank(
    x: Values, ragged_rank: int, size: int | None = None, remedy: str = _EVEN_FEATURES
) -> Values:
    """Makes the axes after `ragged_rank` dense. Their rows must have one length, or `size`."""
    while isinstance(x, tf.RaggedTensor) and x.ragged_rank > ragged_rank:
        *outer_splits, splits = x.nested_row_splits
        rule = (
            f"Ragged axis {x.ragged_rank} is used as a dense axis here, so its rows must all have "
            f"one length. {remedy}"
        )
        length = x.shape[x.ragged_rank] if size is None else size
        values = _uniform_rows(x.flat_values, splits, length, rule)
        x = tf.RaggedTensor.from_nested_row_splits(values, outer_splits, validate=False)
    return x


def known_lengths(splits: tf.Tensor) -> list[int]:
    """The different lengths of the rows, or none if they are not known yet."""
    known = tf.get_static_value(splits)
    return [] if known is None else list(np.unique(np.diff(known)).tolist())


def _uniform_rows(values: tf.Tensor, splits: tf.Tensor, size: int | None, rule: str) -> tf.Tensor:
    if known := known_lengths(splits):
        if len(known) > 1 or size not in (None, known[0]):
            raise ValueError(f"{rule} Received: lengths from {known[0]} to {known[-1]}")
        size = known[0]
    lengths = row_lengths(splits)
    length = longest(lengths) if size is None else size
    with on_host():
        is_uniform = tf.reduce_all(tf.equal(lengths, length))
    if not known:
        values = require(values, is_uniform, rule, "lengths", lengths)
    dense = tf.reshape(values, tf.concat([[tf.size(lengths), length], tf.shape(values)[1:]], 0))
    dense.set_shape(tf.TensorShape([None, size]) + values.shape[1:])
    return dense


def _reshape_as(tensor: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    reshaped = tf.reshape(tensor, tf.shape(like))
    reshaped.set_shape(like.shape)
    return reshaped


def require_same_rows(x: tf.RaggedTensor, other: tf.RaggedTensor, rule: str) -> tf.RaggedTensor:
    """Returns `x`, which must be partitioned as `other` is."""
    if x.ragged_rank != other.ragged_rank:
        raise ValueError(f"{rule} Received: ragged ranks {x.ragged_rank} and {other.ragged_rank}")
    values = x.flat_values
    for splits, wanted in zip(x.nested_row_splits, other.nested_row_splits, strict=True):
        if splits is wanted:
            continue
        with on_host():
            wanted = tf.cast(wanted, splits.dtype)
            size = tf.minimum(tf.size(splits), tf.size(wanted))
            same = tf.equal(tf.size(splits), tf.size(wanted))
            same &= tf.reduce_all(tf.equal(splits[:size], wanted[:size]))
        if tf.executing_eagerly() and not same:
            raise ValueError(f"{rule} Received: row splits {splits}, instead of {wanted}")
        values = require(values, same, rule, "row splits", splits, "instead of", wanted)
    return x.with_flat_values(values)


def values_in_rows(x: Values, nested_splits: Sequence[tf.Tensor], rule: str) -> tf.Tensor:
    """The flat values of `x`, which must have these row splits."""
    if not isinstance(x, tf.RaggedTensor):
        raise ValueError(f"{rule} Received: a dense tensor of shape {x.shape}")
    rows = tf.RaggedTensor.from_nested_row_splits(x.flat_values, nested_splits, validate=False)
    return require_same_rows(x, rows, rule).flat_values


def checked_row_splits(x: tf.RaggedTensor) -> tf.Tensor:
    """The outer row splits as int32, for code that slices by them rather than calling a kernel."""
    splits = valid_row_splits(x.row_splits, tf.shape(x.values)[0])
    with on_host():
        return tf.cast(splits, tf.int32)


def padded(x: tf.RaggedTensor, filler: int) -> tf.Tensor:
    """`x.to_tensor(filler)`, for rows of numbers."""
    splits = checked_row_splits(x)
    with on_host():
        places = splits[:-1, tf.newaxis] + tf.range(longest(row_lengths(splits)))
        sources = tf.where(places < splits[1:, tf.newaxis], places + 1, 0)
        return tf.gather(tf.concat([[filler], x.values], 0), sources)


def row_lengths(splits: tf.Tensor) -> tf.Tensor:
    """As int32, on the host."""
    with on_host():
        return tf.cast(splits[1:] - splits[:-1], tf.int32)


def longest(lengths: tf.Tensor) -> tf.Tensor:
    with on_host():
        return tf.maximum(tf.reduce_max(lengths), 0)


def positions(count: tf.Tensor, dtype: tf.DType = tf.int64) -> tf.Tensor:
    """`tf.range(count)`, without reading from a GPU. An int32 result would stay on the host."""
    with on_host():
        bounds = [tf.cast(bound, dtype) for bound in (0, count, 1)]
    return tf.range(*bounds)


def row_ids(row_splits: tf.Tensor, steps: tf.Tensor | None = None) -> tf.Tensor:
    """The row of each step. Given their number from a shape, XLA need not know the splits."""
    with on_host():
        steps = row_splits[-1] if steps is None else steps
    return count_up_to(row_splits[1:], steps)


def count_up_to(ascending: tf.Tensor, limit: tf.Tensor) -> tf.Tensor:
    """For each number from 0 to before `limit`, how many of `ascending` do not exceed it."""
    dtype = ascending.dtype
    if may_be_converted():
        return tf.cast(tf.cumsum(tally(ascending, limit)), dtype)
    if not is_tracing_for_xla():
        return tf.searchsorted(ascending, positions(limit, dtype), "right", dtype)
    # XLA's search would compare every pair.
    return tf.cumsum(placed(tf.ones_like(ascending), ascending, limit))


def placed(values: tf.Tensor, places: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """For XLA: a vector of `size` with the values added at their places, if those lie in it."""
    return tf.math.unsorted_segment_sum(values, places, size + 1)[:size]  # It refuses a size of 0.
