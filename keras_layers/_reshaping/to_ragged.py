"""ToRagged."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.config import serializable
from keras_layers._keras.layer import SequenceLayer
from keras_layers._keras.private import keeping_logits
from keras_layers._sequences.declared_shapes import Shape
from keras_layers._sequences.masks import covers, length_mask
from keras_layers._sequences.real_steps import RealSteps
from tf_ops._for_layers import on_host, require


@serializable
class ToRagged(SequenceLayer):
    """Drops the padding of a batch.

    >>> keras_layers.ToRagged()([np.array([[1, 2, 0], [3, 0, 0]]), np.array([2, 1])])
    <tf.RaggedTensor [[1, 2], [3]]>

    Input shape:
        `[padded, lengths]`, of shapes `(batch, time, ...)` and `(batch,)` or `(batch, 1)`; or
        `padded` alone, whose Keras mask says which steps are real. With no mask, all are. Given
        `lengths`, a mask is not read.

    Output shape:
        Ragged `(batch, None, ...)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False

    def call(self, inputs: Any, mask: Any = None) -> tf.RaggedTensor:
        padded, lengths = _unpack(inputs)
        if lengths is not None:
            if isinstance(padded, tf.RaggedTensor):
                raise ValueError("`lengths` are for padded input. Received: a ragged tensor")
            mask = _checked_length_mask(lengths, padded)
        elif isinstance(padded, tf.RaggedTensor) and not covers(mask, 1):
            return self._cast(padded)
        return keeping_logits(RealSteps(padded, mask).rows, self._cast(padded))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = input_shape[0] if isinstance(input_shape[0], list | tuple) else input_shape
        return (shape[0], None, *shape[2:])

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> keras.KerasTensor:
        padded, _ = _unpack(inputs)
        shape = self.compute_output_shape(padded.shape)
        return keras.KerasTensor(shape, self._cast_type(padded.dtype), ragged=True)


def _unpack(inputs: Any) -> tuple[Any, Any]:
    items: list[Any] = list(inputs) if isinstance(inputs, list | tuple) else [inputs, None]
    if len(items) != 2 or len(items[0].shape) < 2:
        raise ValueError(
            "ToRagged takes `padded` or `[padded, lengths]`, with `padded` of shape "
            f"(batch, time, ...). Received: {inputs}"
        )
    padded, lengths = items
    if lengths is not None and (not lengths.shape or tuple(lengths.shape)[1:] not in ((), (1,))):
        raise ValueError(
            f"`lengths` must have shape (batch,) or (batch, 1). Received: {lengths.shape}"
        )
    return padded, lengths


def _checked_length_mask(lengths: tf.Tensor, padded: tf.Tensor) -> tf.Tensor:
    rule = "`lengths` must hold, for each row, a whole number from 0 to the padded length."
    shape = tf.shape(padded)
    with on_host():
        given = tf.reshape(lengths, [-1])
        lengths = tf.cast(given, tf.int32)
        whole = tf.equal(tf.cast(lengths, given.dtype), given)
        valid = tf.reduce_all(whole & (lengths >= 0) & (lengths <= shape[1]))
        lengths = require(lengths, valid & tf.equal(tf.size(lengths), shape[0]), rule, given)
    return length_mask(lengths, shape[1])
