"""Any cell, called once for each time step on the rows that are still running."""

import contextlib
from typing import Any

import keras
import tensorflow as tf

import tf_ops
from _keras_scan.segments import Segments
from keras_layers._cells.dropout import CellDropout
from keras_layers._cells.losses import losses_of_step
from keras_layers._cells.protocol import STOCK_CELLS, unstacked
from keras_layers._keras.private import is_exporting, taking_losses
from keras_layers._sequences.batch import last_slots
from tf_ops._loops.fixed_batch import scan_in_fixed_batch
from tf_ops._loops.row_gradients import without_batch_broadcasts
from tf_ops._tensorflow.converters import may_be_converted
from tf_ops._tensorflow.private import is_saving, is_tracing_for_xla


def run(
    cell: keras.layers.Layer,
    values: tf.Tensor,
    rows: Segments,
    state: Any,
    training: bool | None,
    return_sequences: bool,
    batch_size: Any,
) -> tuple[tf.Tensor, Any]:
    """Each step's output, or else each row's last one; and the final states."""
    if is_tracing_for_xla():
        raise ValueError(
            "Only fused cells run under XLA: Keras's own GRUCell, LSTMCell and SimpleRNNCell, with "
            f"their usual activations. Use jit_compile=False. Received: the cell `{cell.name}`"
        )
    # In training, a cell may take statistics of its batch, which must then hold each step once.
    if may_be_converted() and not training:
        with taking_losses(cell) as added:
            y, final = _in_fixed_batch(cell, values, rows, state, training)
        if not added or is_exporting() or is_saving():  # That loop cannot add them up.
            return y if return_sequences else last_slots(y, rows), final
    dropout = CellDropout(cell)
    masks = dropout.draw(values, tf.size(rows.row_splits) - 1) if training else []
    is_stock = all(type(part) in STOCK_CELLS for part in unstacked(cell))
    tracing = without_batch_broadcasts if is_stock else contextlib.nullcontext
    output_in_state: list[int] = []

    def step(carry: Any, inputs: tf.Tensor) -> tuple[Any, Any]:
        state, masks = carry
        with dropout.using(masks), tracing(), losses_of_step(cell, inputs, batch_size) as losses:
            output, new_state = cell(inputs, state, training=training)
        leaves = keras.tree.flatten(new_state)
        # A stock cell's output is one of its states, so the last one needs no sequence kept.
        if not return_sequences:
            output_in_state[:] = [i for i, leaf in enumerate(leaves) if leaf is output]
        carry = keras.tree.pack_sequence_as(state, leaves), masks
        return carry, losses if output_in_state else [output, *losses]

    x = tf.RaggedTensor.from_row_splits(values, rows.row_splits, validate=False)
    (state, _), results = tf_ops.ragged_scan(step, (state, masks), x, rows.reverse)
    for shares in results if output_in_state else results[1:]:
        cell.add_loss(tf.reduce_sum(shares.values))
    if output_in_state:
        return keras.tree.flatten(state)[output_in_state[0]], state
    y = results[0].values
    return y if return_sequences else last_slots(y, rows), state


def _in_fixed_batch(
    cell: keras.layers.Layer, values: tf.Tensor, rows: Segments, state: Any, training: bool | None
) -> tuple[tf.Tensor, Any]:
    def step(leaves: list[tf.Tensor], x: tf.Tensor) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        output, new_state = cell(x, keras.tree.pack_sequence_as(state, leaves), training=training)
        return keras.tree.flatten(new_state), [output]

    initial = keras.tree.flatten(state)
    final, (y,) = scan_in_fixed_batch(step, initial, values, rows)
    return y, keras.tree.pack_sequence_as(state, final)
