"""The recurrence with Keras masks and states, for LinearRecurrence and MinGRU."""

from typing import Any

import tensorflow as tf

import tf_ops
from keras_layers._keras.layer import Shape
from keras_layers._sequences.masks import (
    flat_values,
    has_started,
    keep_where,
    last_step,
    with_values,
)
from tf_ops import _ragged
from tf_ops._functions import recurrence
from tf_ops._functions.arguments import Values


def output_shapes(layer: Any, sequence_shape: Shape) -> Any:
    """The shapes that a layer returns, by its `return_sequences` and `return_state`."""
    state_shape = (sequence_shape[0], *sequence_shape[2:])
    output_shape = sequence_shape if layer.return_sequences else state_shape
    return (output_shape, state_shape) if layer.return_state else output_shape


def single_state(initial_state: Any) -> Any:
    """Keras passes one state bare, or in a list."""
    if not isinstance(initial_state, list | tuple):
        return initial_state
    if len(initial_state) != 1:
        raise ValueError(f"`initial_state` must be one tensor. Received: {len(initial_state)}")
    return initial_state[0]


def masked_recurrence(
    a: Values, b: Values, mask: Values | None, initial_state: Any, reverse: bool
) -> Values:
    """The recurrence over axis 1, in which masked steps are absent."""
    if mask is None:
        return tf_ops.linear_recurrence(a, b, 1, reverse, initial_state=initial_state)
    a = with_values(b, recurrence.broadcast_gates(tf.cast(a, b.dtype), b, 1, flat_values(b)))
    a, b = keep_where(mask, a, 1), keep_where(mask, b, 0)
    if initial_state is None:  # No state enters the first real step, so its gate is not read.
        a = keep_where(has_started(mask, 1, reverse, exclusive=True), a, 0)
    h = tf_ops.linear_recurrence(a, b, 1, reverse, initial_state=initial_state)
    return h if initial_state is None else keep_where(has_started(mask, 1, reverse), h, 0)


def final_state(h: Values, mask: Values | None, initial_state: Any, reverse: bool) -> tf.Tensor:
    """Each row's last output, or its initial state if it has no real step."""
    last = last_step(h, 1, reverse)
    if initial_state is None:
        return last
    if mask is not None:
        has_steps = last_step(tf_ops.cumsum(mask, 1), 1, reverse=False) > 0
    elif isinstance(h, tf.RaggedTensor):
        has_steps = h.row_lengths() > 0
    else:
        has_steps = tf.shape(h)[1] > 0
    return keep_where(has_steps, last, _ragged.with_ragged_rank(initial_state, 0))
