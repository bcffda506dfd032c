"""Any cell, called once for each time step on the rows that are still running."""

import contextlib
from typing import Any

import keras
import tensorflow as tf

import tf_ops
from keras_layers._cells.dropout import CellDropout
from keras_layers._cells.losses import losses_of_step
from keras_layers._cells.protocol import STOCK_CELLS, unstacked
from keras_layers._keras.private import is_exporting, taking_losses
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.packed_batch import Rows
from tf_ops._for_layers import (
    is_saving,
    is_tracing_for_xla,
    may_be_converted,
    scan_in_fixed_batch,
    without_batch_broadcasts,
)


def run(
    cell: keras.layers.Layer,
    rows: Rows,
    state: Any,
    training: bool | None,
    return_sequences: bool,
) -> tuple[tf.Tensor, Any]:
    """Each step's output, or else each row's last one; and the final states."""
    if is_tracing_for_xla():
        raise ValueError(
            "Only fused cells run under XLA: Keras's own GRUCell, LSTMCell and SimpleRNNCell, with "
            f"their usual activations. Use jit_compile=False. Received: the cell `{cell.name}`"
        )
    x = tf.RaggedTensor.from_row_splits(rows.values, rows.splits, validate=False)
    # In training, a cell may take statistics of its batch, which must then hold each step once.
    if may_be_converted() and not training:
        with taking_losses(cell) as added:
            y, final = _in_fixed_batch(cell, rows, state, training)
        if not added or is_exporting() or is_saving():  # That loop cannot add them up.
            ys = x.with_values(y)
            return y if return_sequences else RealSteps(ys).last(ys, rows.reverse), final
    dropout = CellDropout(cell)
    masks = dropout.draw(x) if training else []
    is_stock = all(type(part) in STOCK_CELLS for part in unstacked(cell))
    tracing = without_batch_broadcasts if is_stock else contextlib.nullcontext
    output_in_state: list[int] = []
    batch_size = rows.batch_size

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

    (state, _), results = tf_ops.ragged_scan(step, (state, masks), x, rows.reverse)
    for shares in results if output_in_state else results[1:]:
        cell.add_loss(tf.reduce_sum(shares.values))
    if output_in_state:
        return keras.tree.flatten(state)[output_in_state[0]], state
    ys = results[0]
    return ys.values if return_sequences else RealSteps(ys).last(ys, rows.reverse), state


def _in_fixed_batch(
    cell: keras.layers.Layer, rows: Rows, state: Any, training: bool | None
) -> tuple[tf.Tensor, Any]:
    def step(leaves: list[tf.Tensor], x: tf.Tensor) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        output, new_state = cell(x, keras.tree.pack_sequence_as(state, leaves), training=training)
        return keras.tree.flatten(new_state), [output]

    initial = keras.tree.flatten(state)
    final, (y,) = scan_in_fixed_batch(step, initial, rows.values, rows.splits, rows.reverse)
    return y, keras.tree.pack_sequence_as(state, final)
