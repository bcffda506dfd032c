"""Runs a Keras RNN cell over the real steps of a batch."""

from typing import Any

import keras
import tensorflow as tf

import tf_ops
from keras_layers._cells import CellDropout, zero_state
from keras_layers._sequences import take_or_fill, to_ragged
from tf_ops import _ragged
from tf_ops._arguments import Values


def run(
    cell: keras.layers.Layer,
    x: Values,
    mask: tf.Tensor | None,
    initial_state: Any,
    reverse: bool,
    training: bool | None,
) -> tuple[Values, list[Any]]:
    """The outputs, aligned with `x`, and the final states."""
    if isinstance(x, tf.RaggedTensor):
        if mask is not None:
            raise ValueError("A cell takes ragged input or a mask. Received: both")
        return _run_ragged(cell, _ragged.with_ragged_rank(x, 1), initial_state, reverse, training)
    mask = tf.ones(tf.shape(x)[:2], tf.bool) if mask is None else mask
    ys, states = _run_ragged(cell, to_ragged(x, mask), initial_state, reverse, training)
    # A masked step repeats the output of the last real one.
    seen = tf.cast(tf_ops.cumsum(mask, 1, reverse=reverse), tf.int64)
    splits = ys.row_splits[:, tf.newaxis]
    outputs = take_or_fill(
        ys.values, splits[1:] - seen if reverse else splits[:-1] + seen - 1, seen > 0
    )
    outputs.set_shape(x.shape[:2] + ys.shape[2:])
    return outputs, states


def _run_ragged(
    cell: keras.layers.Layer,
    x: tf.RaggedTensor,
    initial_state: Any,
    reverse: bool,
    training: bool | None,
) -> tuple[tf.RaggedTensor, list[Any]]:
    rows = tf.size(x.row_splits) - 1
    state = zero_state(cell, rows)
    if initial_state is not None:
        given, wanted = keras.tree.flatten(initial_state), keras.tree.flatten(state)
        shapes = [[tuple(leaf.shape[1:]) for leaf in leaves] for leaves in (given, wanted)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"`initial_state` must hold each row's states, of shapes {shapes[1]}. "
                f"Received: {shapes[0]}"
            )
        given = [tf.cast(leaf, like.dtype) for leaf, like in zip(given, wanted, strict=True)]
        state = keras.tree.pack_sequence_as(state, given)
    dropout = CellDropout(cell)
    masks = dropout.draw(state, x.shape[2:]) if training else []

    def step(carry: Any, inputs: tf.Tensor) -> tuple[Any, tf.Tensor]:
        state, masks = carry
        with dropout.using(masks):
            output, new_state = cell(inputs, state, training=training)
        return (keras.tree.pack_sequence_as(state, keras.tree.flatten(new_state)), masks), output

    (state, _), ys = tf_ops.ragged_scan(step, (state, masks), x, reverse)
    return ys, state
