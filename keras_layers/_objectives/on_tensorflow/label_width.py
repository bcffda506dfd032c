"""Targets whose last axis has no static size, as `tf.ragged.constant` makes them.

Keras reads that size while tracing, to tell labels from one-hot targets. Without it, a metric
compares every label with every prediction.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._tensorflow.assertions import require

_EITHER = "A step's target must be one label, or have the size of its prediction."


def with_known_width(run: Callable[[tf.Tensor], Any], y_true: tf.Tensor, y_pred: tf.Tensor) -> Any:
    """`run(y_true)`, which is traced for each size that the last axis may have."""
    width = y_pred.shape[-1]
    if y_true.shape.rank != y_pred.shape.rank or y_true.shape[-1] is not None or width is None:
        return run(y_true)
    actual, tried = tf.shape(y_true)[-1], []

    def of_size(size: int, rule: str, y: tf.Tensor) -> Any:
        tried.append(size)
        fits = tf.equal(actual, size) | tf.equal(tf.size(y_true), 0)
        y = require(y, fits, rule, "targets of shape", tf.shape(y_true))
        y = tf.reshape(y, tf.concat([tf.shape(y)[:-1], [size]], 0))
        y.set_shape(y_true.shape[:-1] + [size])
        return run(y)

    def branch(size: int) -> Any:
        # XLA compiles both, so each must take targets of the other's size.
        padded = tf.pad(y_true, [[0, 0]] * (y_true.shape.rank - 1) + [[0, size]])
        return of_size(size, _EITHER, padded[..., :size])

    size = 1
    if width > 1:
        try:
            return tf.cond(tf.equal(actual, 1), lambda: branch(1), lambda: branch(width))
        except ValueError:  # A cross-entropy takes only one of the two.
            size = width if tried[-1] == 1 else 1
    return of_size(size, f"For this loss or metric, a step's target must have size {size}.", y_true)
