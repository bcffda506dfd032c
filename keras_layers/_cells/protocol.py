"""What a Keras RNN cell tells about itself: its states and its output."""

from typing import Any

import keras
from keras import ops

STOCK_CELLS = (keras.layers.SimpleRNNCell, keras.layers.GRUCell, keras.layers.LSTMCell)


def is_cell(step: Any) -> bool:
    return (
        isinstance(step, keras.layers.Layer)
        and hasattr(step, "state_size")
        and not isinstance(step, keras.layers.RNN)
    )


def unstacked(cell: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The cells of a stock stack, in order, or else the cell itself."""
    if type(cell) is keras.layers.StackedRNNCells:
        return [part for inner in cell.cells for part in unstacked(inner)]
    return [cell]


def zero_state(cell: keras.layers.Layer, batch: Any) -> list[Any]:
    if hasattr(cell, "get_initial_state"):
        state = cell.get_initial_state(batch_size=batch)
    else:
        sizes = cell.state_size if keras.tree.is_nested(cell.state_size) else [cell.state_size]
        state = [ops.zeros((batch, size), cell.compute_dtype) for size in sizes]
    return list(state) if keras.tree.is_nested(state) else [state]


def output_shape(cell: keras.layers.Layer) -> tuple[int, ...]:
    size = getattr(cell, "output_size", None) or keras.tree.flatten(cell.state_size)[0]
    return tuple(keras.tree.flatten(size))
