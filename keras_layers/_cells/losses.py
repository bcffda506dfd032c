"""The losses that a cell adds. In a graph, they can leave its loop only as outputs."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.private import taking_losses
from keras_layers._keras.regularizers import regularizing


@contextlib.contextmanager
def losses_of_step(
    cell: keras.layers.Layer, inputs: tf.Tensor, batch_size: tf.Tensor
) -> Iterator[list[tf.Tensor]]:
    """A list that holds, afterwards, each loss in equal shares for the rows that are running."""
    shares: list[tf.Tensor] = []
    with taking_losses(cell) as losses, regularizing(cell, functools.partial(_over, batch_size)):
        yield shares
    for loss in losses:
        running = tf.shape(inputs)[:1]
        shares.append(tf.fill(running, tf.reduce_sum(loss) / tf.cast(running[0], loss.dtype)))


def _over(batch_size: tf.Tensor, regularizer: Any, y: tf.Tensor) -> tf.Tensor:
    """Keras divides this by the rows that are still running, and should by all."""
    loss = regularizer(y)
    return loss * tf.cast(tf.shape(y)[0] / batch_size, loss.dtype)
