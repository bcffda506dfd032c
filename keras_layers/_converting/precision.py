"""A model under mixed precision, run in float32.

The runtimes lack most 16-bit ops, and such a model's weights are float32 anyway.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

from keras_layers._keras.private import TYPE_OF_TENSOR, with_sublayers
from keras_layers._streaming.adapters import Recast


@contextlib.contextmanager
def without_mixed_precision(model: keras.Model) -> Iterator[None]:
    layers = with_sublayers(model)
    mixed = [layer for layer in layers if layer.dtype_policy.name.startswith("mixed_")]
    narrow = {layer.compute_dtype for layer in mixed}
    # A `Sequential` model with no `keras.Input` declares one in its compute type.
    inputs = [x for layer in layers for x in getattr(layer, "inputs", None) or ()]
    settings: list[tuple[Any, str]] = [
        *((layer, "dtype_policy") for layer in mixed),
        *((x, TYPE_OF_TENSOR) for x in inputs if getattr(x, "dtype", None) in narrow),
        *((x, "to") for x in layers if isinstance(x, Recast) and x.to in narrow),
    ]
    with contextlib.ExitStack() as restore:
        for owner, name in settings:
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, "float32")
        yield
