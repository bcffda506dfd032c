"""What the mixers' portable forms share."""

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._tensorflow.ragged import positions, row_ids

# An op's data, by its names and in its order. All is float32, or all float64.
Operands = dict[str, tf.Tensor]


def head_flags(segments: Segments, steps: tf.Tensor) -> tf.Tensor:
    """For each step, whether the scan enters another segment there, within one row."""
    if (ids := segments.segment_ids) is None:
        return tf.zeros([steps], tf.bool)
    here, rows = positions(steps), row_ids(segments.row_splits, steps)
    last = tf.cast(steps, tf.int64) - 1
    before = tf.minimum(here + 1, last) if segments.reverse else tf.maximum(here - 1, 0)
    return tf.not_equal(ids, tf.gather(ids, before)) & tf.equal(rows, tf.gather(rows, before))
