"""The specs and masks that layers declare for their outputs."""

from typing import Any

import keras

from _keras_scan.dtypes import wide_type
from keras_layers._backend import backend
from keras_layers._keras.shapes import Shape, covers


def sequence_spec(like: keras.KerasTensor, shape: Shape, dtype: str) -> keras.KerasTensor:
    """The spec of a result with the rows of `like`."""
    return keras.KerasTensor(shape, dtype, ragged=like.ragged)


def total_spec(
    like: keras.KerasTensor, shape: Shape, dtype: str, axis: int = 1
) -> keras.KerasTensor:
    """The spec of a result of `shape`, but without the scanned axis."""
    shape = (*shape[:axis], *shape[axis + 1 :])
    return keras.KerasTensor(shape, dtype, ragged=like.ragged and axis > 1)


def output_specs(layer: Any, like: keras.KerasTensor, shape: Shape, dtype: str) -> Any:
    """What a layer returns, by its `return_sequences` and `return_state`."""
    output = (sequence_spec if layer.return_sequences else total_spec)(like, shape, dtype)
    state = total_spec(like, shape, wide_type(dtype))
    return (output, state) if layer.return_state else output


def shapes_of(specs: Any) -> Any:
    return keras.tree.map_structure(lambda spec: spec.shape, specs)


def reversed_mask(mask: Any) -> Any:
    """The mask of a sequence that `go_backwards` has reversed."""
    if isinstance(mask, keras.KerasTensor) or not covers(mask, 1):
        return mask
    return backend.flip(mask)
