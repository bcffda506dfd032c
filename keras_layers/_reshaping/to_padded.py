"""ToPadded."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._base.layer import SequenceLayer
from keras_layers._keras.config import serializable
from keras_layers._keras.private import keeping_logits
from keras_layers._keras.shapes import Shape, covers
from keras_layers._reshaping.predicted_width import padded_width
from keras_layers._sequences.masks import length_mask
from keras_layers._sequences.padding import pad
from tf_ops._for_layers import checked_row_splits, longest, row_lengths, with_ragged_rank


@serializable
class ToPadded(SequenceLayer):
    """Pads a ragged batch to its longest row, with zeros or empty strings and a Keras mask.

    If the padded axis reaches an output of `predict`, all its batches get one width.

    >>> keras_layers.ToPadded()(tf.ragged.constant([[1, 2], [3]])).numpy()
    array([[1, 2],
           [3, 0]], dtype=int32)

    Call arguments:
        inputs: A ragged tensor of shape `(batch, None, ...)`. Dense input passes through, and keeps
            its mask.

    Returns:
        A dense tensor of shape `(batch, longest row, ...)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False

    def call(self, inputs: Any) -> tf.Tensor:
        inputs = self._cast(inputs)
        return keeping_logits(self._pad, inputs) if isinstance(inputs, tf.RaggedTensor) else inputs

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        if isinstance(inputs, keras.KerasTensor) and inputs.ragged:
            return keras.KerasTensor(inputs.shape[:2], "bool")
        if not isinstance(inputs, tf.RaggedTensor):
            return previous_mask
        return self._pad(previous_mask) if covers(previous_mask, 1) else self._step_mask(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, self._cast_type(inputs.dtype))

    def _pad(self, x: tf.RaggedTensor) -> tf.Tensor:
        x, mask = with_ragged_rank(x, 1), self._step_mask(x)
        return pad(x.values, checked_row_splits(x), mask)

    def _step_mask(self, x: tf.RaggedTensor) -> tf.Tensor:
        lengths = row_lengths(x.row_splits)
        return length_mask(lengths, padded_width(self, longest(lengths)))
