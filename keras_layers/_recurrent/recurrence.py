"""The recurrence over real steps, for LinearRecurrence and MinGRU."""

from typing import Any

import tensorflow as tf

import tf_ops
from keras_layers._base.scanning_layer import Piece
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.segments import Segments
from keras_layers._sequences.values import flat_values, keep_where, with_values
from tf_ops._for_layers import Values, as_coefficient, flat_gates, widened


def recur(segments: Segments, a: Values, b: Values, initial_state: Any) -> Values:
    """The recurrence over the real steps. An absent one holds the state."""
    steps, reverse = segments.steps, segments.reverse
    if steps.mask is not None:
        # The gates grow by the mask's axes alone. They are widened for their gradient's sum.
        gates = widened(flat_gates(as_coefficient(a, b.dtype, "a"), b, 1))
        a, b = with_values(b, keep_where(flat_values(steps.mask), gates, 1)), steps.fill(b)
        if initial_state is None:  # No state enters the first real step, so its gate is not read.
            a = steps.fill_before_start(a, 0, reverse, exclusive=True)
    return tf_ops.linear_recurrence(
        a, b, 1, reverse, initial_state=initial_state, segment_ids=segments.ids
    )


def advance(steps: RealSteps, a: Values, b: Values, state: tf.Tensor) -> Piece:
    h = recur(Segments(steps, None, reverse=False), a, widened(b), state)
    return Piece(steps, h, [steps.last(h, False, state)])
