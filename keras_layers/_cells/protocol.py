"""What a Keras RNN cell tells about itself: its states and its output."""

from typing import Any

import keras
import tensorflow as tf


def is_cell(step: Any) -> bool:
    return (
        isinstance(step, keras.layers.Layer)
        and hasattr(step, "state_size")
        and not isinstance(step, keras.layers.RNN)
    )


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


def state_specs(cell: keras.layers.Layer, batch: int | None, float_dtype: str) -> list[Any]:
    def spec(zeros: tf.Tensor) -> keras.KerasTensor:
        dtype = float_dtype if zeros.dtype.is_floating else zeros.dtype.name
        return keras.KerasTensor((batch, *zeros.shape[1:]), dtype)

    return list(keras.tree.map_structure(spec, zero_state(cell, 1)))
