"""Rows padded at the end, and back. All sizes come from shapes, so no GPU is waited for."""

import tensorflow as tf

from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.values import take_or_fill
from tf_ops._for_layers import (
    checked_row_splits,
    may_be_converted,
    on_host,
    positions,
    row_ids,
    take,
)


def pad(steps: tf.Tensor, row_splits: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Each row's steps where `mask` has them, and zeros after."""
    shape = tf.shape(mask)
    sources = tf.cast(row_splits[:-1, tf.newaxis], tf.int64) + positions(shape[1])
    padded = take_or_fill(steps, sources, mask)
    if padded.shape[2:].is_fully_defined():  # LiteRT's convolutions must see these sizes.
        padded = tf.reshape(padded, [shape[0], shape[1], *padded.shape[2:]])
    padded.set_shape(mask.shape + padded.shape[2:])
    return padded


def unpad(padded: tf.Tensor, like: tf.RaggedTensor) -> tf.RaggedTensor:
    """The first steps of each row, as many as `like` has."""
    splits = tf.cast(checked_row_splits(like), tf.int64)
    values = like.values
    count = values.nrows(tf.int32) if isinstance(values, tf.RaggedTensor) else tf.shape(values)[0]
    rows = row_ids(splits, count)
    slots = rows * tf.cast(tf.shape(padded)[1], tf.int64) + positions(count)
    return like.with_values(take(RealSteps(padded).slots(padded), slots - tf.gather(splits, rows)))


def never_empty(x: tf.Tensor) -> tf.Tensor:
    """With a row and a step at least. On none, oneDNN's convolutions give the wrong shape."""
    if may_be_converted() or all(x.shape[:2]):
        return x
    shape = tf.shape(x)
    with on_host():
        missing = [[0, tf.maximum(1 - shape[axis], 0)] for axis in (0, 1)]
    return tf.pad(x, missing + [[0, 0]] * (x.shape.rank - 2))


def cut_like(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """A result for `never_empty(x)`, as one for `x`."""
    if may_be_converted() or all(x.shape[:2]):
        return y
    given, made = tf.shape(x), tf.shape(y)
    with on_host():
        rows, steps = given[0], made[1] * tf.minimum(given[1], 1)
    return y[:rows, :steps]
