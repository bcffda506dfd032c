"""Runs a Keras RNN cell over the real steps of a batch."""

from typing import Any

import keras
import tensorflow as tf

import tf_ops
from keras_layers._cells.dropout import CellDropout
from keras_layers._cells.gradients import without_batch_broadcasts
from keras_layers._cells.protocol import zero_state
from keras_layers._sequences.masks import covers
from keras_layers._sequences.real_steps import RealSteps
from keras_layers._sequences.values import keep_where
from tf_ops._for_layers import Values


def run(
    cell: keras.layers.Layer,
    steps: RealSteps,
    initial_state: Any,
    reverse: bool,
    training: bool | None,
    return_sequences: bool,
) -> tuple[Values, list[Any]]:
    """The outputs, aligned with the steps, or each row's last; and the final states."""
    rows = steps.rows(steps.fill(steps.values) if covers(steps.mask, 2) else steps.values)
    state = _starting_state(cell, tf.size(rows.row_splits) - 1, initial_state)
    ys, states = _run_rows(cell, rows, state, reverse, training, return_sequences)
    return steps.unpack_and_hold(ys.values, reverse) if return_sequences else ys, states


def _starting_state(cell: keras.layers.Layer, rows: tf.Tensor, initial_state: Any) -> Any:
    zeros = zero_state(cell, rows)
    if initial_state is None:
        return zeros
    given, wanted = keras.tree.flatten(initial_state), keras.tree.flatten(zeros)
    shapes = [[tuple(leaf.shape[1:]) for leaf in leaves] for leaves in (given, wanted)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"`initial_state` must hold each row's states, of shapes {shapes[1]}. "
            f"Received: {shapes[0]}"
        )
    if any(
        tf.as_dtype(g.dtype).is_complex > w.dtype.is_complex
        for g, w in zip(given, wanted, strict=True)
    ):
        raise TypeError("`initial_state` must be real, as the cell's states are. Received: complex")
    given = [tf.cast(leaf, like.dtype) for leaf, like in zip(given, wanted, strict=True)]
    return keras.tree.pack_sequence_as(zeros, given)


def _run_rows(
    cell: keras.layers.Layer,
    x: tf.RaggedTensor,
    state: Any,
    reverse: bool,
    training: bool | None,
    return_sequences: bool,
) -> tuple[Values, list[Any]]:
    dropout = CellDropout(cell)
    masks = dropout.draw(x) if training else []
    output_in_state: list[int] = []

    def step(carry: Any, inputs: tf.Tensor) -> tuple[Any, tf.Tensor | None]:
        state, masks = carry
        with dropout.using(masks), without_batch_broadcasts(cell):
            output, new_state = cell(inputs, state, training=training)
        leaves = keras.tree.flatten(new_state)
        # A stock cell's output is one of its states, so the last one needs no sequence kept.
        if not return_sequences:
            output_in_state[:] = [i for i, leaf in enumerate(leaves) if leaf is output]
        carry = keras.tree.pack_sequence_as(state, leaves), masks
        return carry, None if output_in_state else output

    (state, _), ys = tf_ops.ragged_scan(step, (state, masks), x, reverse)
    if output_in_state:
        last = keras.tree.flatten(state)[output_in_state[0]]
        return keep_where(x.row_lengths() > 0, last), state
    return ys if return_sequences else RealSteps(ys).last(ys, reverse), state
