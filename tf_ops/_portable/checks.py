"""What the native kernels check when they run, for the portable forms. XLA drops assertions."""

from typing import Any

import tensorflow as tf

from tf_ops._forms.primitives import Route
from tf_ops._tensorflow.assertions import require, valid_row_splits
from tf_ops._tensorflow.private import is_tracing_for_xla


def scan(x: tf.Tensor, initial: tf.Tensor | None, route: Route) -> tuple[tf.Tensor, Route]:
    """Returns `x` and `route`, usable only once they are known to fit each other."""
    x = _with_axis(x, route.axis)
    shape = tf.shape(x)
    axis = route.axis % tf.size(shape)
    rows: Any = tf.zeros([0], tf.int32)
    if (splits := route.row_splits) is not None:
        route = route._replace(row_splits=valid_row_splits(splits, shape[axis]))
        rows = [tf.size(splits) - 1]
    if (ids := route.segment_ids) is not None and not _are_static(x, ids):
        rule = "segment_ids must have the input's shape up to and including axis."
        route = route._replace(segment_ids=_with_shape(ids, ids, shape[: axis + 1], rule))
    if initial is not None and not (splits is None and _are_static(x, initial)):
        wanted = tf.concat([shape[:axis], rows, shape[axis + 1 :]], 0)
        x = _with_shape(x, initial, wanted, "initial_state must have one step for each row.")
    return x, route


def select(x: tf.Tensor, axis: int, min_channels: int) -> tf.Tensor:
    x = _with_axis(x, axis)
    if min_channels == 0 or (x.shape.rank is not None and x.shape[axis] is not None):
        return x
    if is_tracing_for_xla() and x.shape.rank is not None:
        # XLA would clamp the indices, but it refuses to compile a slice that is out of range.
        sizes = [min_channels if i == axis % x.shape.rank else 0 for i in range(x.shape.rank)]
        reach = tf.slice(x, [0] * len(sizes), sizes, name="indices_must_fit_the_shape")
        with tf.control_dependencies([reach]):
            return tf.identity(x)
    rule = f"indices are out of range: they need at least {min_channels} channels."
    return require(x, tf.shape(x)[axis] >= min_channels, rule, tf.shape(x))


def _are_static(*tensors: tf.Tensor) -> bool:
    return all(tensor.shape.is_fully_defined() for tensor in tensors)


def _with_axis(x: tf.Tensor, axis: int) -> tf.Tensor:
    if x.shape.rank is not None:
        return x
    valid = (-tf.rank(x) <= axis) & (axis < tf.rank(x))
    return require(x, valid, f"axis must be within the input's rank, but is {axis}.", tf.shape(x))


def _with_shape(result: tf.Tensor, tensor: tf.Tensor, wanted: tf.Tensor, rule: str) -> tf.Tensor:
    shape = tf.shape(tensor)
    same = tf.reduce_all(tf.equal(tf.concat([shape, wanted], 0), tf.concat([wanted, shape], 0)))
    return require(result, same & tf.equal(tf.size(shape), tf.size(wanted)), rule, shape)
