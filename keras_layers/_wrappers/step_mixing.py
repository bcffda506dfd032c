"""What a layer does with a batch of scalars, found by trying it."""

import enum

import keras
import numpy as np
from keras import ops

from _keras_scan.dtypes import is_float
from keras_layers._backend import backend
from keras_layers._keras.private import get_keras_mask, leaving_no_node, taking_losses
from keras_layers._sequences.values import Tensor


class OnScalars(enum.Enum):
    WORKS = enum.auto()
    FAILS = enum.auto()
    MIXES = enum.auto()  # It takes the batch for its features, as a softmax does.


def try_on_scalars(layer: keras.layers.Layer, dtype: str) -> OnScalars:
    if not is_float(dtype):  # Tokens.
        return OnScalars.WORKS

    def run(*values: float) -> Tensor:
        return layer(ops.convert_to_tensor(values, dtype), training=False)

    with backend.eagerly(), taking_losses(layer), leaving_no_node(layer):
        try:
            if not layer.built:  # For a batch of any size, not for the one below.
                layer(keras.KerasTensor((None,), dtype))
            results = run(0.3, 0.6, 0.4), run(0.3, 0.6, 0.4), run(0.1, 0.6, 0.9)
            first, again, changed = (np.asarray(y, np.complex128) for y in results)
        except Exception:  # Whatever the cause, the real call will show it if it matters.
            return OnScalars.FAILS
    if any(y is not None and y.shape[:1] != (3,) for y in (first, get_keras_mask(results[0]))):
        return OnScalars.MIXES
    is_random = not np.array_equal(first, again, equal_nan=True)
    is_alone = np.array_equal(first[1], changed[1], equal_nan=True)
    return OnScalars.WORKS if is_random or is_alone else OnScalars.MIXES
