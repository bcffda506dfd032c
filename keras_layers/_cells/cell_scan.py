"""Runs a Keras RNN cell over the real steps of a batch."""

from typing import Any

import keras

from keras_layers._cells import fused, general
from keras_layers._cells.protocol import zero_state
from keras_layers._sequences.packed_batch import Rows
from keras_layers._sequences.values import keep_where
from tf_ops._for_layers import Values, widened


def run(
    cell: keras.layers.Layer,
    rows: Rows,
    initial_state: Any,
    training: bool | None,
    return_sequences: bool,
    zero_output_for_mask: bool,
) -> tuple[Values, list[Any]]:
    """The outputs, aligned with the steps, or each line's last; and the final states."""
    is_fused, state = fused.is_fused(cell), zero_state(cell, rows.count)
    if is_fused:
        state = keras.tree.map_structure(widened, state)
    state = rows.starting_states(initial_state, state)
    loop = fused.run if is_fused else general.run
    y, state = loop(cell, rows, state, training, return_sequences)
    state = keras.tree.map_structure(rows.leaving, state)
    if return_sequences:
        return rows.unpack(y, holds=not zero_output_for_mask), state
    return rows.leaving(keep_where(rows.splits[:-1] < rows.splits[1:], y)), state
