"""The named scans over real steps, for the cumulative layers and RaggedScan."""

import math
from typing import Any

import tensorflow as tf

from keras_layers._sequences.real_steps import RealSteps
from keras_layers._sequences.values import flat_values, map_values, with_trailing_axes, with_values
from tf_ops._for_layers import COMBINERS, Values, result_type, scan, widened

NAMES = (*COMBINERS, "mean")


def result_dtype(name: str, dtype: Any, float_dtype: str) -> str:
    """Integers stay as they are, except in a mean. Raises TypeError for what cannot be scanned."""
    result = result_type("sum" if name == "mean" else name, tf.as_dtype(dtype))
    return float_dtype if name == "mean" and result.is_integer else str(result.name)


def running(name: str, steps: RealSteps, exclusive: bool, reverse: bool) -> Values:
    """The scan of the real steps. An absent one holds the value so far, or 0 before the first."""
    if name == "mean":
        return _running_mean(steps, exclusive, reverse)
    dtype = result_type(name, steps.values.dtype)
    x = tf.cast(steps.values, dtype) if steps.values.dtype.is_bool else steps.values
    combiner = COMBINERS[name]
    y = scan(name, steps.fill(x, combiner.identity_in(dtype)), steps.axis, exclusive, reverse)
    return y if combiner.identity == 0 else steps.fill_before_start(y, 0, reverse)


def total(name: str, steps: RealSteps, inclusive: Values, reverse: bool) -> Values:
    """Each row's total, from its inclusive running values. Finite even if the row is empty."""
    identity = COMBINERS[name].identity if name in COMBINERS else 0
    return steps.last(
        inclusive, reverse, identity if identity and math.isfinite(identity) else None
    )


def _running_mean(steps: RealSteps, exclusive: bool, reverse: bool) -> Values:
    # A 16-bit sum can overflow where the mean does not.
    terms = steps.fill(map_values(widened, steps.values))
    sums = flat_values(scan("sum", terms, steps.axis, exclusive, reverse))
    counts = flat_values(steps.count(reverse, exclusive))
    counts = with_trailing_axes(counts, sums.shape.rank - counts.shape.rank)
    means = sums / tf.cast(tf.maximum(counts, 1), sums.dtype)
    means.set_shape(sums.shape)
    return with_values(steps.values, tf.cast(means, steps.values.dtype))
