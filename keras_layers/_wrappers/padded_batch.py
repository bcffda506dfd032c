"""PaddedBatch: a batch in the form that stock sequence layers take, and the way back."""

from typing import Any

import tensorflow as tf

from keras_layers._keras.private import keeping_logits, set_keras_mask
from keras_layers._keras.shapes import covers
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.masks import length_mask
from keras_layers._sequences.padding import pad, unpad
from tf_ops._for_layers import (
    Values,
    checked_row_splits,
    longest,
    on_host,
    row_lengths,
)


class PaddedBatch:
    """Ragged or masked data as a dense tensor, with zeros after each row's real steps.

    Args:
        may_move: If false, masked dense steps stay in their slots, with zeros between them.

    Attributes:
        values: A new tensor, which carries `mask` as its Keras mask.
        is_real: Which of its slots are real.
        source_mask: Which slots of `x` are real. None if all are.
    """

    def __init__(self, x: Values, mask: Any, may_move: bool) -> None:
        self._steps = steps = RealSteps(x, mask)
        self.source_mask = None if steps.mask is None else steps.from_slots(steps.is_real)
        self.is_real: tf.Tensor
        self._is_whole = isinstance(steps.values, tf.RaggedTensor) and steps.mask is None
        self._moves = may_move or steps.mask is None or isinstance(x, tf.RaggedTensor)
        if not self._moves:
            self.is_real, self.mask = self.source_mask, steps.mask
            self.values = steps.fill(x)
        elif covers(steps.mask, 2):
            self.is_real = self._end_mask()
            self.values, self.mask = self._pad(steps.fill(steps.values)), self._pad(steps.mask)
        else:
            self.is_real = self.mask = self._end_mask()
            self.values = self._pad(steps.values)
        set_keras_mask(self.values, self.mask)

    def restore(self, y: tf.Tensor) -> Values:
        """A result with the steps of `values`, in the slots of `x`. Absent ones get zeros."""
        if self._is_whole:
            return keeping_logits(lambda y: unpad(y, self._steps.values), y)
        padded = RealSteps(y, self.is_real)
        if not self._moves:
            return keeping_logits(padded.fill, y)
        return keeping_logits(lambda y: self._steps.unpack(padded.pack_for_any_graph(y)), y)

    def _end_mask(self) -> tf.Tensor:
        x, lengths = self._steps.values, row_lengths(self._steps.row_splits)
        is_ragged = isinstance(x, tf.RaggedTensor)
        time = longest(lengths) if is_ragged else tf.shape(x)[1]
        with on_host():
            # On no steps, a stock LSTM fails, and a convolution's gradient is left uninitialised.
            time = tf.maximum(time, 1)
        mask = length_mask(lengths, time)
        mask.set_shape([x.shape[0], None if is_ragged else x.shape[1] or None])
        return mask

    def _pad(self, x: Values) -> tf.Tensor:
        steps = self._steps
        splits = checked_row_splits(x) if self._is_whole else steps.row_splits
        return pad(steps.pack_for_any_graph(x), splits, self.is_real)
