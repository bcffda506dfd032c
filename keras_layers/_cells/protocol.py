"""What a Keras RNN cell tells about itself: its states and its output."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_ops._for_layers import wide_type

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
        state = [tf.zeros([batch, size], cell.compute_dtype) for size in sizes]
    return list(state) if keras.tree.is_nested(state) else [state]


def output_shape(cell: keras.layers.Layer) -> tuple[int, ...]:
    size = getattr(cell, "output_size", None) or keras.tree.flatten(cell.state_size)[0]
    return tuple(keras.tree.flatten(size))


def state_variables(fresh: Callable[[], list[Any]]) -> list[Any]:
    """For a stateful layer. They are never 16-bit, which would lose a step's small change."""

    def variable(number: int, zeros: tf.Tensor) -> keras.Variable:
        def initializer(shape: Any, dtype: Any) -> tf.Tensor:
            return tf.cast(keras.tree.flatten(fresh())[number], dtype)

        dtype = wide_type(zeros.dtype).name
        return keras.Variable(
            initializer, zeros.shape, dtype, trainable=False, autocast=False, name=f"state_{number}"
        )

    state = fresh()
    variables = [variable(*pair) for pair in enumerate(keras.tree.flatten(state))]
    return list(keras.tree.pack_sequence_as(state, variables))


def assign_state(variables: list[Any], state: list[Any]) -> None:
    for variable, value in zip(*map(keras.tree.flatten, (variables, state)), strict=True):
        variable.assign(tf.cast(value, variable.dtype))
