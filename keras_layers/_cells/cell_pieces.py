"""A cell that is run piece by piece. Its states are one flat list.

A stock cell's output is one of its states. Any other's last output is carried as one more.
"""

from typing import Any

import keras
from keras import ops

from keras_layers._backend import backend
from keras_layers._base.scanning_layer import Piece
from keras_layers._cells import cell_scan
from keras_layers._cells.protocol import STOCK_CELLS, output_shape, unstacked, zero_state
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.values import Tensor, flat_values, widened


def fresh_states(cell: keras.layers.Layer, batch_size: int) -> list[Tensor]:
    states = keras.tree.flatten(zero_state(cell, batch_size))
    if _carries_output(cell):
        states.append(ops.zeros((batch_size, *output_shape(cell)), cell.compute_dtype))
    return [widened(backend.as_tensor(state)) for state in states]


def advance(
    cell: keras.layers.Layer,
    batch: Batch,
    states: list[Tensor],
    training: Any,
    return_sequences: bool,
) -> Piece:
    keeps_sequence = return_sequences or _carries_output(cell)
    y, final = cell_scan.run(cell, batch, own_states(cell, states), training, keeps_sequence, False)
    y, final = flat_values(y), keras.tree.flatten(final)
    if _carries_output(cell):
        final.append(batch.last(y, states[-1]))
    return Piece(batch, y if keeps_sequence else None, list(map(widened, final)))


def own_states(cell: keras.layers.Layer, states: list[Tensor]) -> list[Tensor]:
    return states[:-1] if _carries_output(cell) else states


def held_output(cell: keras.layers.Layer, states: list[Tensor]) -> Tensor:
    if _carries_output(cell):
        return states[-1]
    return states[-len(keras.tree.flatten(unstacked(cell)[-1].state_size))]


def _carries_output(cell: keras.layers.Layer) -> bool:
    return type(unstacked(cell)[-1]) not in STOCK_CELLS
