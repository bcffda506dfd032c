"""Checks that run with the graph. XLA drops them."""

from typing import Any

import tensorflow as tf

from tf_ops._tensorflow.graphs import on_host


def require(result: tf.Tensor, condition: tf.Tensor, rule: str, received: Any) -> tf.Tensor:
    """Returns `result`, or raises InvalidArgumentError when it is computed."""
    with on_host():
        check = tf.debugging.Assert(condition, [rule, "Received:", received], 20)
    with tf.control_dependencies([check]):
        return tf.identity(result)


def valid_row_splits(splits: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    rule = "row_splits must start at 0, never decrease, and end at the number of steps."
    with on_host():
        valid = tf.reduce_all(splits[:-1] <= splits[1:]) & tf.equal(splits[0], 0)
        valid &= tf.equal(splits[-1], tf.cast(steps, splits.dtype))
        return require(splits, valid, rule, splits)
