"""Where segment ids start a row's state again, for the portable forms."""

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._tensorflow.ragged import positions, row_ids


def head_flags(segments: Segments, steps: tf.Tensor) -> tf.Tensor:
    """For each step, whether the scan enters another segment there, within one row."""
    if (ids := segments.segment_ids) is None:
        return tf.zeros([steps], tf.bool)
    here, rows = positions(steps), row_ids(segments.row_splits, steps)
    last = tf.cast(steps, tf.int64) - 1
    before = tf.minimum(here + 1, last) if segments.reverse else tf.maximum(here - 1, 0)
    return tf.not_equal(ids, tf.gather(ids, before)) & tf.equal(rows, tf.gather(rows, before))
