"""The activity regularizers of a layer that is not ours."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_layers._keras.private import with_sublayers


@contextlib.contextmanager
def regularizing(layer: keras.layers.Layer, loss: Callable[[Any, Any], Any]) -> Iterator[None]:
    """With `loss(regularizer, y)` in place of `regularizer(y)`, in the layer and all it holds."""
    own = {part: part.activity_regularizer for part in with_sublayers(layer)}
    own = {part: regularizer for part, regularizer in own.items() if regularizer is not None}
    try:
        for part, regularizer in own.items():
            part.activity_regularizer = functools.partial(loss, regularizer)
        yield
    finally:
        for part, regularizer in own.items():
            part.activity_regularizer = regularizer
