"""ToPadded."""

from typing import Any

import keras

from keras_layers._backend import backend
from keras_layers._base.layer import SequenceLayer
from keras_layers._keras.config import serializable
from keras_layers._keras.shapes import Shape, covers
from keras_layers._sequences.masks import length_mask, pad
from keras_layers._sequences.values import Tensor, Values, is_ragged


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
        self._rule_out_xla()

    def call(self, inputs: Any) -> Tensor:
        inputs = self._cast(inputs)
        return backend.keeping_logits(self._pad, inputs) if is_ragged(inputs) else inputs

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        if isinstance(inputs, keras.KerasTensor) and inputs.ragged:
            return keras.KerasTensor(inputs.shape[:2], "bool")
        if not is_ragged(inputs):
            return previous_mask
        return self._pad(previous_mask) if covers(previous_mask, 1) else self._step_mask(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, self._cast_type(inputs.dtype))

    def _pad(self, x: Values) -> Tensor:
        x, mask = backend.with_ragged_rank(x, 1), self._step_mask(x)
        return pad(x.values, backend.ragged.checked_row_splits(x), mask)

    def _step_mask(self, x: Values) -> Tensor:
        lengths = backend.row_lengths(x.row_splits)
        return length_mask(lengths, backend.padded_width(self, backend.ragged.longest(lengths)))
