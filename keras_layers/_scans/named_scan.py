"""The named scans with Keras masks, for the cumulative layers and RaggedScan."""

from typing import Any

import tensorflow as tf

import tf_ops
from keras_layers._sequences.masks import (
    flat_values,
    has_started,
    keep_where,
    last_step,
    map_values,
    with_values,
)
from tf_ops import _ragged
from tf_ops._backends.dtypes import identity_of, widened
from tf_ops._functions import scans
from tf_ops._functions.arguments import Values

NAMES = ("sum", "prod", "max", "min", "logsumexp", "mean")


def result_dtype(name: str, dtype: Any, float_dtype: str) -> str:
    """Integers stay as they are, except in a mean. Raises TypeError for what cannot be scanned."""
    result = scans.result_type("sum" if name == "mean" else name, tf.as_dtype(dtype))
    return float_dtype if name == "mean" and result.is_integer else str(result.name)


def running(
    name: str, x: Values, mask: Values | None, axis: int, exclusive: bool, reverse: bool
) -> Values:
    """The scan of `x`, in which masked steps are absent."""
    if x.dtype.is_bool:
        x = tf.cast(x, tf.int32)
    if name == "mean":
        return _running_mean(x, mask, axis, exclusive, reverse)
    if mask is None:
        return scans.scan(name, x, axis, exclusive, reverse)
    present = keep_where(mask, x, identity_of(name, scans.result_type(name, x.dtype)))
    y = scans.scan(name, present, axis, exclusive, reverse)
    return y if name == "sum" else keep_where(has_started(mask, axis, reverse), y, 0)


def total(name: str, inclusive: Values, mask: Values | None, axis: int, reverse: bool) -> Values:
    """Each row's total, from its inclusive running values. Finite even if the row is empty."""
    if name != "prod":
        return last_step(inclusive, axis, reverse)
    started = keep_where(has_started(mask, axis, reverse), inclusive, 1)
    return last_step(started, axis, reverse, empty=1)


def _running_mean(
    x: Values, mask: Values | None, axis: int, exclusive: bool, reverse: bool
) -> Values:
    x = _ragged.with_ragged_rank(x, axis) if axis > 0 else x
    # A 16-bit sum can overflow where the mean does not.
    sums = tf_ops.cumsum(keep_where(mask, map_values(widened, x), 0), axis, exclusive, reverse)
    if mask is None:
        dropped = len(x.shape) - axis - 1
        mask = map_values(lambda v: tf.ones(tf.shape(v)[: v.shape.rank - dropped], tf.int32), x)
    counts = flat_values(tf_ops.cumsum(mask, axis, exclusive, reverse))
    values = flat_values(sums)
    counts = counts[(..., *[tf.newaxis] * (len(x.shape) - len(mask.shape)))]
    means = values / tf.cast(tf.maximum(counts, 1), values.dtype)
    means.set_shape(values.shape)
    return with_values(sums, tf.cast(means, x.dtype))
