"""The losses that a cell adds. In a graph, they can leave its loop only as outputs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_layers._backend import backend
from keras_layers._base.inner_layers import taking_real_losses
from keras_layers._sequences.values import Tensor


@contextlib.contextmanager
def losses_of_step(
    cell: keras.layers.Layer, inputs: Tensor, batch_size: Any
) -> Iterator[list[Tensor]]:
    """A list that holds, afterwards, each loss in equal shares for the rows that are running."""
    shares: list[Tensor] = []
    with taking_real_losses(cell, batch_size) as losses:
        yield shares
    for loss in losses:
        running = backend.shape(inputs)[0]
        shares.append(ops.broadcast_to(ops.sum(loss) / ops.cast(running, loss.dtype), (running,)))
