"""Checks that run with the graph. XLA drops them."""

from typing import Any

import tensorflow as tf


def require(result: tf.Tensor, condition: tf.Tensor, rule: str, received: Any) -> tf.Tensor:
    """Returns `result`, or raises InvalidArgumentError when it is computed."""
    with tf.control_dependencies(
        [tf.debugging.Assert(condition, [rule, "Received:", received], 20)]
    ):
        return tf.identity(result)


def valid_row_splits(splits: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    valid = tf.reduce_all(splits[:-1] <= splits[1:]) & tf.equal(splits[0], 0)
    valid &= tf.equal(splits[-1], tf.cast(steps, splits.dtype))
    rule = "row_splits must start at 0, never decrease, and end at the number of steps."
    return require(splits, valid, rule, splits)
