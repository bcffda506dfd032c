"""The losses that a cell adds. In a graph, they can leave its loop only as outputs."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from _keras_scan.dtypes import wide_type
from keras_layers._backend import backend
from keras_layers._keras.private import taking_losses
from keras_layers._keras.regularizers import regularizing
from keras_layers._sequences.values import Tensor, dtype_of


@contextlib.contextmanager
def losses_of_step(
    cell: keras.layers.Layer, inputs: Tensor, batch_size: Any
) -> Iterator[list[Tensor]]:
    """A list that holds, afterwards, each loss in equal shares for the rows that are running."""
    shares: list[Tensor] = []
    with (
        taking_losses(cell) as losses,
        regularizing(cell, functools.partial(over_all_rows, batch_size)),
    ):
        yield shares
    for loss in losses:
        running = backend.shape(inputs)[0]
        shares.append(ops.broadcast_to(ops.sum(loss) / ops.cast(running, loss.dtype), (running,)))


def over_all_rows(batch_size: Any, regularizer: Any, y: Tensor) -> Tensor:
    """Keras divides this by the rows that are still running, and should by all."""
    loss = regularizer(y)
    wide = wide_type(dtype_of(loss))
    share = ops.divide_no_nan(ops.cast(backend.shape(y)[0], wide), ops.cast(batch_size, wide))
    return loss * ops.cast(share, loss.dtype)
