"""Dropout that takes the same features from every step of a sequence."""

import keras
import tensorflow as tf

import tf_ops
from keras_layers._sequences.segments import Segments
from keras_layers._sequences.values import flat_values, keep_where, map_values
from tf_ops._for_layers import Values, row_ids


def drop_features(
    x: Values, segments: Segments, rate: float, seed: keras.random.SeedGenerator
) -> Values:
    """`x` is `(batch, time, features)`."""

    def draw(*rows: tf.Tensor) -> tf.Tensor:
        return keras.random.dropout(tf.ones([*rows, x.shape[-1]], x.dtype), rate, seed=seed)

    shape = tf.shape(flat_values(x))
    if isinstance(x, tf.RaggedTensor):
        factors = tf.gather(draw(tf.size(x.row_splits) - 1), row_ids(x.row_splits, shape[0]))
    elif segments.ids is None:
        factors = draw(shape[0], 1)
    else:  # Every slot draws, and a segment keeps what its first one drew.
        ones = tf.ones_like(segments.ids, tf.int64)
        is_first = tf.equal(tf_ops.cumsum(ones, 1, segment_ids=segments.ids), 1)
        drawn = keep_where(is_first, draw(shape[0], shape[1]))
        factors = tf_ops.cumsum(drawn, 1, segment_ids=segments.ids)
    return map_values(lambda values: values * factors, x)
