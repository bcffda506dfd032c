"""Sums of probabilities that are given as logs. No gradient is NaN where a log is -inf."""

import math

import tensorflow as tf

from tf_ops._tensorflow.converters import select


def shift_of(logs: tf.Tensor, axis: int) -> tf.Tensor:
    """Their greatest, or 0 if all are -inf. No result depends on it."""
    greatest = tf.stop_gradient(tf.reduce_max(logs, axis, keepdims=True))
    return select(tf.equal(greatest, -math.inf), 0, greatest)


def softmax(logs: tf.Tensor, axis: int) -> tf.Tensor:
    odds = tf.exp(logs - shift_of(logs, axis))
    return odds / _one_for_zero(tf.reduce_sum(odds, axis, keepdims=True))


def log_sum(logs: tf.Tensor, axis: int) -> tf.Tensor:
    shift = shift_of(logs, axis)
    total = tf.reduce_sum(tf.exp(logs - shift), axis)
    log = tf.squeeze(shift, axis) + tf.math.log(_one_for_zero(total))
    return select(tf.equal(total, 0), -math.inf, log)


def _one_for_zero(x: tf.Tensor) -> tf.Tensor:
    return select(tf.equal(x, 0), 1, x)
