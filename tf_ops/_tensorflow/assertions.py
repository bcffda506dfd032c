"""Checks that run with the graph, even under XLA and in converted files, which drop stock ones."""

import contextlib
import contextvars
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._tensorflow import library
from tf_ops._tensorflow.converters import is_asked_to_be_portable, may_be_converted
from tf_ops._tensorflow.graphs import on_host
from tf_ops._tensorflow.private import is_saving, is_tracing_for_xla

_conditions: contextvars.ContextVar[list[tf.Tensor]] = contextvars.ContextVar("conditions")


def require(result: tf.Tensor, condition: tf.Tensor, rule: str, *received: Any) -> tf.Tensor:
    """Returns `result`, or raises InvalidArgumentError when it is computed."""
    _conditions.get([]).append(condition)
    if is_tracing_for_xla():
        with tf.control_dependencies(assert_under_xla(condition, rule)):
            return tf.identity(result)
    try:
        with on_host():
            check = tf.debugging.Assert(condition, [rule, "Received:", *received], 20)
    except tf.errors.InvalidArgumentError:  # Eagerly, TensorFlow buries the rule in its own words.
        values = " ".join(str(np.asarray(part)) for part in received)
        raise tf.errors.InvalidArgumentError(None, None, f"{rule} Received: {values}") from None
    with tf.control_dependencies([check]):
        return _guarded(result, condition, rule) if may_be_converted() else tf.identity(result)


def require_of_all(result: tf.Tensor, holds: tf.Tensor, rule: str, values: tf.Tensor) -> tf.Tensor:
    """As `require`, for a rule on each of some values. The error gives one that breaks it."""
    with on_host():
        breaker = tf.reduce_min(tf.where(holds, tf.reduce_max(values), values))
        return require(result, tf.reduce_all(holds), rule, breaker)


def assert_under_xla(condition: tf.Tensor, rule: str) -> list[tf.Operation]:
    """This takes a custom op, so a portable build or export goes without."""
    if not library.IS_NATIVE or (is_saving() and is_asked_to_be_portable()):
        return []
    return [library.raw_ops.keras_scan_assert(condition, rule)]


def _guarded(result: tf.Tensor, condition: tf.Tensor, rule: str) -> tf.Tensor:
    """The runtimes of LiteRT and ONNX refuse an index that is out of range, and name its op."""
    if tf.get_static_value(condition) or result.dtype == tf.string:
        return tf.identity(result)
    with on_host():
        index = tf.reshape(1 - tf.cast(condition, tf.int32), [1])
        name = re.sub(r"\W+", "_", rule).strip("_")
        zero = tf.reshape(tf.gather(tf.zeros([1], tf.int32), index, name=name), [])
    if result.dtype == tf.bool:
        return result & tf.equal(zero, 0)
    return result - tf.cast(zero, result.dtype)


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
) -> tf.Tensor:
    rule = f"{name} must start at 0, never decrease, and end at the number of {counted}."
    with on_host():
        # No slices, which read XLA's padding if data decides the number of rows.
        before = tf.gather(splits, tf.maximum(tf.range(tf.size(splits)) - 1, 0))
        valid = tf.reduce_all(before <= splits) & tf.equal(tf.reduce_min(splits), 0)
        valid &= tf.equal(tf.reduce_max(splits), tf.cast(count, splits.dtype))
        return require(splits, valid, rule, splits)


def with_axis(x: tf.Tensor, axis: int) -> tf.Tensor:
    if x.shape.rank is not None:
        return x
    valid = (-tf.rank(x) <= axis) & (axis < tf.rank(x))
    return require(
        x, valid, f"axis must be within the input's rank, but is {axis}.", "shape", tf.shape(x)
    )
