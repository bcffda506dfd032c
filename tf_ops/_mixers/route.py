"""How flat steps divide into rows and segments, and which way those are walked."""

from typing import NamedTuple

import tensorflow as tf

from tf_ops._tensorflow.ragged import positions, step_rows

# An op's data, by its names and in its order. All is float32, or all float64.
Operands = dict[str, tf.Tensor]


class RowRoute(NamedTuple):
    """Named as in the ops, which cc/core/rows.h describes."""

    row_splits: tf.Tensor
    segment_ids: tf.Tensor | None
    reverse: bool
    padded: bool

    def borders(self, steps: tf.Tensor) -> tf.Tensor:
        """For each step, whether the walk enters another segment there, within one row."""
        if self.segment_ids is None:
            return tf.zeros([steps], tf.bool)
        here, rows = positions(steps), step_rows(self.row_splits, steps)
        last = tf.cast(steps, tf.int64) - 1
        before = tf.minimum(here + 1, last) if self.reverse else tf.maximum(here - 1, 0)
        changes = tf.not_equal(self.segment_ids, tf.gather(self.segment_ids, before))
        return changes & tf.equal(rows, tf.gather(rows, before))
