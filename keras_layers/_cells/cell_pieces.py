"""A cell that is run piece by piece. Its states are one flat list.

A stock cell's output is one of its states. Any other's last output is carried as one more.
"""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._base.scanning_layer import Piece
from keras_layers._cells import cell_scan
from keras_layers._cells.protocol import STOCK_CELLS, output_shape, unstacked, zero_state
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.packed_batch import Rows
from tf_ops._for_layers import widened


def fresh_states(cell: keras.layers.Layer, batch_size: int) -> list[tf.Tensor]:
    states = keras.tree.flatten(zero_state(cell, batch_size))
    if _carries_output(cell):
        states.append(tf.zeros([batch_size, *output_shape(cell)], cell.compute_dtype))
    return [widened(tf.convert_to_tensor(state)) for state in states]


def advance(
    cell: keras.layers.Layer,
    steps: RealSteps,
    states: list[tf.Tensor],
    training: Any,
    return_sequences: bool,
) -> Piece:
    keeps_sequence = return_sequences or _carries_output(cell)
    rows = Rows(steps, None, reverse=False)
    y, final = cell_scan.run(cell, rows, own_states(cell, states), training, keeps_sequence, False)
    final = keras.tree.flatten(final)
    if _carries_output(cell):
        final.append(steps.last(y, False, states[-1]))
    return Piece(steps, y if keeps_sequence else None, list(map(widened, final)))


def own_states(cell: keras.layers.Layer, states: list[tf.Tensor]) -> list[tf.Tensor]:
    return states[:-1] if _carries_output(cell) else states


def held_output(cell: keras.layers.Layer, states: list[tf.Tensor]) -> tf.Tensor:
    if _carries_output(cell):
        return states[-1]
    return states[-len(keras.tree.flatten(unstacked(cell)[-1].state_size))]


def _carries_output(cell: keras.layers.Layer) -> bool:
    return type(unstacked(cell)[-1]) not in STOCK_CELLS
