"""The losses that a cell adds. In a graph, they can leave its loop only as outputs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.private import taking_losses, with_sublayers


@contextlib.contextmanager
def losses_of_step(
    cell: keras.layers.Layer, inputs: tf.Tensor, batch_size: tf.Tensor
) -> Iterator[list[tf.Tensor]]:
    """A list that holds, afterwards, each loss in equal shares for the rows that are running."""
    shares: list[tf.Tensor] = []
    with taking_losses(cell) as losses, contextlib.ExitStack() as stack:
        for part in with_sublayers(cell):
            if part.activity_regularizer is not None:
                stack.enter_context(_regularizing_over(part, batch_size))
        yield shares
    for loss in losses:
        running = tf.shape(inputs)[:1]
        shares.append(tf.fill(running, tf.reduce_sum(loss) / tf.cast(running[0], loss.dtype)))


@contextlib.contextmanager
def _regularizing_over(layer: keras.layers.Layer, batch_size: tf.Tensor) -> Iterator[None]:
    """Keras would divide by the rows that are still running, and not by all."""
    regularizer = layer.activity_regularizer

    def rescaled(y: tf.Tensor) -> Any:
        loss = regularizer(y)
        return loss * tf.cast(tf.shape(y)[0] / batch_size, loss.dtype)

    layer.activity_regularizer = rescaled
    try:
        yield
    finally:
        layer.activity_regularizer = regularizer
