"""What a cell or a wrapped layer takes from its whole batch: statistics, and losses."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

from _keras_scan.dtypes import wide_type
from keras_layers._backend import backend
from keras_layers._keras.private import taking_losses, with_sublayers
from keras_layers._keras.regularizers import regularizing
from keras_layers._sequences.values import Tensor, Tensors, dtype_of, keep_where


def batch_normalizations(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Those that take statistics in training."""
    kind = keras.layers.BatchNormalization
    return [part for part in with_sublayers(layer) if isinstance(part, kind) and part.trainable]


@contextlib.contextmanager
def taking_real_losses(
    layer: keras.layers.Layer,
    divisor: Any,
    is_real: Tensor | None = None,
    on_other_loss: Callable[[], None] = lambda: None,
) -> Iterator[Tensors]:
    """As `taking_losses`, with the activity of the real entries alone, and over `divisor`.

    `on_other_loss` is called if the layer adds any other loss, which may count all the entries.
    """
    regularized = []

    def activity(regularizer: Any, y: Tensor) -> Tensor:
        """Keras divides this by the size of the batch that the layer got."""
        regularized.append(regularizer)
        loss = regularizer(keep_where(is_real, y))
        wide = wide_type(dtype_of(loss))
        share = ops.divide_no_nan(ops.cast(backend.shape(y)[0], wide), ops.cast(divisor, wide))
        return loss * ops.cast(share, loss.dtype)

    with taking_losses(layer) as losses, regularizing(layer, activity):
        yield losses
    if len(losses) > len(regularized):
        on_other_loss()
