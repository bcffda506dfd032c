"""ToRagged."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._base.layer import SequenceLayer
from keras_layers._keras.config import serializable
from keras_layers._keras.private import get_keras_mask, keeping_logits, set_keras_mask
from keras_layers._keras.shapes import Shape, covers
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.masks import length_mask
from keras_layers._sequences.padding import unpad
from tf_ops._for_layers import on_host, require, row_lengths

_LENGTHS_FIT = "`lengths` must hold, for each row, a whole number from 0 to the padded length."
_LIKE_FITS = "`like` must have as many rows as `padded`, and none longer than the padded length."


@serializable
class ToRagged(SequenceLayer):
    """Drops the padding of a batch.

    There are three ways to tell it which steps are real. Given `padded` alone, it reads the Keras
    mask, and keeps every step if there is none. Given `[padded, lengths]`, it keeps that many steps
    of each row, and ignores any mask. Given `[padded, like]`, it keeps as many as the ragged tensor
    `like` has, and passes on any mask of `like`.

    >>> keras_layers.ToRagged()([np.array([[1, 2, 0], [3, 0, 0]]), np.array([2, 1])])
    <tf.RaggedTensor [[1, 2], [3]]>

    Call arguments:
        inputs: One of those three forms. `padded` has the shape `(batch, time, ...)`, and `lengths`
            has `(batch,)` or `(batch, 1)`.
        mask: Which steps of `padded` are real.

    Returns:
        A ragged tensor of shape `(batch, None, ...)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False
        self.takes_like = False

    def call(self, inputs: Any, mask: Any = None) -> tf.RaggedTensor:
        padded, lengths, like = _unpack(inputs, self.takes_like)
        if isinstance(padded, tf.RaggedTensor) and (lengths is not None or like is not None):
            raise ValueError(
                "`lengths` and `like` are for padded input, and this input needs no ToRagged. "
                "Received: a ragged tensor"
            )
        if isinstance(like, tf.RaggedTensor):
            return _with_rows_of(like, self._cast(padded))
        if like is not None:  # A ragged model may be called, or traced, with dense data.
            mask = _checked_dense_mask(like, padded)
        elif lengths is not None:
            mask = length_mask(_checked_lengths(lengths, padded, _LENGTHS_FIT), tf.shape(padded)[1])
        elif isinstance(padded, tf.RaggedTensor) and not covers(mask, 1):
            return self._cast(padded)
        return keeping_logits(RealSteps(padded, mask).rows, self._cast(padded))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = input_shape[0] if isinstance(input_shape[0], list | tuple) else input_shape
        return (shape[0], None, *shape[2:])

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> keras.KerasTensor:
        padded, _, like = _unpack(inputs, expects_like=False)
        self.takes_like |= like is not None
        shape = self.compute_output_shape(padded.shape)
        return keras.KerasTensor(shape, self._cast_type(padded.dtype), ragged=True)


def _unpack(inputs: Any, expects_like: bool) -> tuple[Any, Any, Any]:
    """`padded`, `lengths` and `like`, of which the last two may be None."""
    items: list[Any] = list(inputs) if isinstance(inputs, list | tuple) else [inputs, None]
    if len(items) != 2 or len(items[0].shape) < 2:
        raise ValueError(
            "ToRagged takes `padded`, `[padded, lengths]` or `[padded, like]`, with `padded` of "
            f"shape (batch, time, ...). Received: {inputs}"
        )
    padded, rows = items
    if rows is None:
        return padded, None, None
    shape = tuple(rows.shape)
    is_ragged = isinstance(rows, tf.RaggedTensor) or getattr(rows, "ragged", False)
    if is_ragged or (len(shape) > 1 and (expects_like or shape[1] is None)):
        return padded, None, rows
    if not shape or shape[1:] not in ((), (1,)):
        raise ValueError(
            "`lengths` must have shape (batch,) or (batch, 1), and `like` must be ragged. "
            f"Received: a dense tensor of shape {shape}"
        )
    return padded, rows, None


def _with_rows_of(like: tf.RaggedTensor, padded: tf.Tensor) -> tf.RaggedTensor:
    with tf.control_dependencies(
        [_checked_lengths(row_lengths(like.row_splits), padded, _LIKE_FITS)]
    ):
        rows = keeping_logits(lambda y: unpad(y, like), padded)
    if covers(mask := get_keras_mask(like), 1):
        set_keras_mask(rows, mask)
    return rows


def _checked_dense_mask(like: tf.Tensor, padded: tf.Tensor) -> tf.Tensor:
    rule = "A dense `like` must have the batch size and the length of `padded`."
    own, wanted, mask = tf.shape(like)[:2], tf.shape(padded)[:2], get_keras_mask(like)
    with on_host():
        fits = tf.reduce_all(tf.equal(own, wanted))
    return require(mask if covers(mask, 1) else tf.ones(own, tf.bool), fits, rule, "shape", own)


def _checked_lengths(lengths: tf.Tensor, padded: tf.Tensor, rule: str) -> tf.Tensor:
    shape = tf.shape(padded)
    with on_host():
        given = tf.reshape(lengths, [-1])
        lengths = tf.cast(given, tf.int32)
        whole = tf.equal(tf.cast(lengths, given.dtype), given)
        valid = tf.reduce_all(whole & (lengths >= 0) & (lengths <= shape[1]))
        return require(lengths, valid & tf.equal(tf.size(lengths), shape[0]), rule, given)
