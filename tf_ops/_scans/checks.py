"""What the native kernels check when they run, for the portable forms."""

from typing import Any

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._tensorflow.assertions import require, valid_row_splits, with_axis
from tf_ops._tensorflow.graphs import on_host


def scan(x: tf.Tensor, initial: tf.Tensor | None, segments: Segments) -> tuple[tf.Tensor, Segments]:
    """Returns `x` and `segments`, usable only once they are known to fit each other."""
    x = with_axis(x, segments.axis)
    shape = tf.shape(x)
    axis = segments.axis % tf.size(shape)
    rows: Any = tf.zeros([0], tf.int32)
    if (splits := segments.row_splits) is not None:
        segments = segments._replace(row_splits=valid_row_splits(splits, shape[axis]))
        rows = [tf.size(splits) - 1]
    if (ids := segments.segment_ids) is not None and not _are_static(x, ids):
        rule = "segment_ids must have the input's shape up to and including axis."
        segments = segments._replace(segment_ids=_with_shape(ids, ids, shape[: axis + 1], rule))
    if initial is not None and not (splits is None and _are_static(x, initial)):
        wanted = tf.concat([shape[:axis], rows, shape[axis + 1 :]], 0)
        x = _with_shape(x, initial, wanted, "initial_state must have one step for each row.")
    return x, segments


def with_gates(b: tf.Tensor, a: tf.Tensor) -> tf.Tensor:
    if _are_static(a, b):
        return b
    own, wanted = tf.shape(a), tf.shape(b)
    with on_host():
        fits = tf.reduce_all(tf.equal(own, 1) | tf.equal(own, wanted))
    return require(b, fits, "a must broadcast to the data's shape.", "shape", own)


def _are_static(*tensors: tf.Tensor) -> bool:
    return all(tensor.shape.is_fully_defined() for tensor in tensors)


def _with_shape(result: tf.Tensor, tensor: tf.Tensor, wanted: tf.Tensor, rule: str) -> tf.Tensor:
    shape = tf.shape(tensor)
    same = tf.reduce_all(tf.equal(tf.concat([shape, wanted], 0), tf.concat([wanted, shape], 0)))
    return require(result, same & tf.equal(tf.size(shape), tf.size(wanted)), rule, "shape", shape)
