"""ToRagged."""

from typing import Any

import keras
from keras import ops

from keras_layers._backend import ON_TENSORFLOW, backend
from keras_layers._base.layer import SequenceLayer
from keras_layers._jax.refusals import PAD_INSTEAD
from keras_layers._keras.config import serializable
from keras_layers._keras.private import get_keras_mask, set_keras_mask
from keras_layers._keras.shapes import Shape, covers
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.masks import length_mask
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import Tensor, Values, is_ragged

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
        if not ON_TENSORFLOW:
            raise NotImplementedError(f"Leave `ToRagged` out of this model. {PAD_INSTEAD}")
        super().__init__(**kwargs)
        self._rule_out_xla()
        self.takes_like = False

    def call(self, inputs: Any, mask: Any = None) -> Values:
        padded, lengths, like = _unpack(inputs, self.takes_like)
        if is_ragged(padded) and (lengths is not None or like is not None):
            raise ValueError(
                "`lengths` and `like` are for padded input, and this input needs no ToRagged. "
                "Received: a ragged tensor"
            )
        if is_ragged(like):
            return _with_rows_of(like, self._cast(padded))
        if like is not None:  # A ragged model may be called, or traced, with dense data.
            mask = _checked_dense_mask(like, padded)
        elif lengths is not None:
            mask = length_mask(
                _checked_lengths(lengths, padded, _LENGTHS_FIT), backend.shape(padded)[1]
            )
        elif is_ragged(padded) and not covers(mask, 1):
            return self._cast(padded)
        return backend.keeping_logits(
            PackedBatch(Batch(padded, mask), is_exact=True).as_ragged, self._cast(padded)
        )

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
    has_rows = is_ragged(rows) or getattr(rows, "ragged", False)
    if has_rows or (len(shape) > 1 and (expects_like or shape[1] is None)):
        return padded, None, rows
    if not shape or shape[1:] not in ((), (1,)):
        raise ValueError(
            "`lengths` must have shape (batch,) or (batch, 1), and `like` must be ragged. "
            f"Received: a dense tensor of shape {shape}"
        )
    return padded, rows, None


def _with_rows_of(like: Values, padded: Tensor) -> Values:
    lengths = _checked_lengths(backend.row_lengths(like.row_splits), padded, _LIKE_FITS)
    with backend.guards.after(lengths):
        rows = backend.keeping_logits(lambda y: backend.ragged.unpad(y, like), padded)
    if covers(mask := get_keras_mask(like), 1):
        set_keras_mask(rows, mask)
    return rows


def _checked_dense_mask(like: Tensor, padded: Tensor) -> Tensor:
    rule = "A dense `like` must have the batch size and the length of `padded`."
    own, wanted, mask = backend.shape(like)[:2], backend.shape(padded)[:2], get_keras_mask(like)
    with backend.on_host():
        is_same = ops.all(ops.equal(own, wanted))
    mask = mask if covers(mask, 1) else ops.ones(own, "bool")
    return backend.require(mask, is_same, rule, "shape", own)


def _checked_lengths(lengths: Tensor, padded: Tensor, rule: str) -> Tensor:
    batch_size, time = backend.shape(padded)[:2]
    with backend.on_host():
        given = ops.reshape(lengths, [-1])
        lengths = ops.cast(given, "int32")
        is_whole = ops.equal(ops.cast(lengths, given.dtype), given)
        are_valid = ops.all(is_whole & (lengths >= 0) & (lengths <= time))
        is_one_a_row = ops.equal(ops.size(lengths), batch_size)
        return backend.require(lengths, are_valid & is_one_a_row, rule, given)
