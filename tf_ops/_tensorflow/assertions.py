"""Checks that run with the graph. XLA drops them."""

import contextlib
import contextvars
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._tensorflow.converters import may_be_converted
from tf_ops._tensorflow.graphs import on_host

_conditions: contextvars.ContextVar[list[tf.Tensor]] = contextvars.ContextVar("conditions")


def require(result: tf.Tensor, condition: tf.Tensor, rule: str, *received: Any) -> tf.Tensor:
    """Returns `result`, or raises InvalidArgumentError when it is computed."""
    _conditions.get([]).append(condition)
    try:
        with on_host():
            check = tf.debugging.Assert(condition, [rule, "Received:", *received], 20)
    except tf.errors.InvalidArgumentError:  # Eagerly, TensorFlow buries the rule in its own words.
        values = " ".join(str(np.asarray(part)) for part in received)
        raise tf.errors.InvalidArgumentError(None, None, f"{rule} Received: {values}") from None
    with tf.control_dependencies([check]):
        return tf.identity(result)


@contextlib.contextmanager
def collecting_conditions() -> Iterator[list[tf.Tensor]]:
    """A list of all that is required inside, for code that has another way to report it."""
    token = _conditions.set([])
    try:
        yield _conditions.get()
    finally:
        _conditions.reset(token)


def valid_row_splits(
    splits: tf.Tensor,
    count: tf.Tensor,
    name: str = "row_splits",
    counted: str = "steps",
    is_input: bool = False,
) -> tf.Tensor:
    """With `is_input`, they are an exported model's, and the check stays in a converted file."""
    rule = f"{name} must start at 0, never decrease, and end at the number of {counted}."
    with on_host():
        # Slices, not indices, which would fail in their own words if there are no splits.
        valid = tf.reduce_all(splits[:-1] <= splits[1:]) & tf.reduce_any(tf.equal(splits[:1], 0))
        valid &= tf.reduce_any(tf.equal(splits[-1:], tf.cast(count, splits.dtype)))
        splits = require(splits, valid, rule, splits)
        if not (is_input and may_be_converted()):
            return splits
        # Both converters drop assertions, but their runtimes refuse an index that is out of range.
        index = tf.reshape(1 - tf.cast(valid, tf.int32), [1])
        zero = tf.gather(tf.zeros([1], splits.dtype), index, name=re.sub(r"\W+", "_", rule[:-1]))
        return splits + zero
