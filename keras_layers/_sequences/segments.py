"""Segments: the real steps of a batch, as a scan meets them."""

from typing import Any

import tensorflow as tf

import tf_ops
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.packed_batch import checked_ids
from keras_layers._sequences.values import keep_where
from tf_ops._for_layers import Values, as_segment_ids, positions, take


class Segments:
    """A scan's direction and borders. Ids are compared between real steps, whatever lies between.

    Attributes:
        ids: For the ops, or None. An absent slot is in the segment of the last real step before it,
            or else of the first. So a state enters, and a line ends, in a segment that is real.
    """

    def __init__(self, steps: RealSteps, segment_ids: Any, reverse: bool) -> None:
        self.steps, self.reverse = steps, reverse
        self.ids = self._given_ids = as_segment_ids(segment_ids, steps.values, steps.axis)
        if self.ids is not None and steps.mask is not None:
            self._given_ids = checked_ids(self.ids, steps)
            self.ids = self._ids_of_nearest_steps()

    def count(self, exclusive: bool = False) -> Values:
        """The real steps of its segment that the scan has met at each slot."""
        return self.steps.count(self.reverse, exclusive, self.ids)

    def blank_strays(self, y: Values, has_zeros_at_start: bool = False) -> Values:
        """`y` with 0 in the absent slots that follow no real step of their own segment."""
        if self.steps.mask is None or (has_zeros_at_start and self.ids is None):
            return y
        if self.ids is None:
            return self.steps.fill_before_start(y, 0, self.reverse)
        return keep_where(tf.equal(self.ids, self._given_ids), keep_where(self.count() > 0, y))

    def _ids_of_nearest_steps(self) -> tf.Tensor:
        steps = self.steps
        is_real = steps.from_slots(steps.is_real)
        numbers = steps.from_slots(positions(tf.size(steps.is_real)))
        end = tf.size(numbers, tf.int64)
        below = tf_ops.cummax(keep_where(is_real, numbers, -1), steps.axis)
        above = tf_ops.cummin(keep_where(is_real, numbers, end), steps.axis, reverse=True)
        takes_below = tf.equal(above, end) if self.reverse else below >= 0
        nearest = tf.clip_by_value(tf.where(takes_below, below, above), 0, end - 1)
        return steps.from_slots(take(steps.slots(self._given_ids), steps.slots(nearest)))
