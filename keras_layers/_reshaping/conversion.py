"""ToRagged and ToPadded."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.layer import RaggedAwareLayer, Shape, serializable
from keras_layers._sequences.masks import length_mask, mask_covering, take_or_fill, to_ragged
from tf_ops import _ragged
from tf_ops._tensorflow.assertions import require


@serializable
class ToRagged(RaggedAwareLayer):
    """Drops the padding of a batch.

    >>> keras_layers.ToRagged()([np.array([[1, 2, 0], [3, 0, 0]]), np.array([2, 1])])
    <tf.RaggedTensor [[1, 2], [3]]>

    Input shape:
        `[padded, lengths]`, of shapes `(batch, time, ...)` and `(batch,)` or `(batch, 1)`; or
        `padded` alone, whose Keras mask says which steps are real. With no mask, all are.

    Output shape:
        Ragged `(batch, None, ...)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False
        self.autocast = False  # 16 bits would round lengths that are given as floats.

    def call(self, inputs: Any, mask: Any = None) -> tf.RaggedTensor:
        padded, lengths = _unpack(inputs)
        padded = tf.cast(padded, self._dtype_for(padded))
        if isinstance(padded, tf.RaggedTensor):
            if lengths is not None:
                raise ValueError("`lengths` are for padded input. Received: a ragged tensor")
            return padded
        if lengths is not None:
            return to_ragged(padded, _checked_length_mask(lengths, padded))
        if (mask := mask_covering(mask, 1)) is None:
            return to_ragged(padded, tf.ones(tf.shape(padded)[:2], tf.bool))
        return to_ragged(padded, tf.reduce_any(mask, list(range(2, mask.shape.rank))))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shape = input_shape[0] if isinstance(input_shape[0], list | tuple) else input_shape
        return (shape[0], None, *shape[2:])

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> keras.KerasTensor:
        padded, _ = _unpack(inputs)
        shape = self.compute_output_shape(padded.shape)
        return keras.KerasTensor(shape, self._dtype_for(padded), ragged=True)

    def _dtype_for(self, padded: Any) -> Any:
        return self.compute_dtype if tf.as_dtype(padded.dtype).is_floating else padded.dtype


@serializable
class ToPadded(RaggedAwareLayer):
    """Pads a ragged batch with zeros to its longest row, and gives it a Keras mask.

    >>> keras_layers.ToPadded()(tf.ragged.constant([[1, 2], [3]])).numpy()
    array([[1, 2],
           [3, 0]], dtype=int32)

    Input shape:
        Ragged `(batch, None, ...)`. Dense input passes through with its mask.

    Output shape:
        `(batch, longest, ...)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False

    def call(self, inputs: Any) -> tf.Tensor:
        if not isinstance(inputs, tf.RaggedTensor):
            return inputs
        inputs = _ragged.with_ragged_rank(inputs, 1)
        mask = _step_mask(inputs)
        starts = _ragged.checked_row_splits(inputs)[:-1, tf.newaxis]
        return take_or_fill(inputs.values, starts + tf.range(tf.shape(mask)[1]), mask)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        if isinstance(inputs, keras.KerasTensor) and inputs.ragged:
            return keras.KerasTensor(inputs.shape[:2], "bool")
        if not isinstance(inputs, tf.RaggedTensor):
            return previous_mask
        return _step_mask(inputs) if previous_mask is None else self.call(previous_mask)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)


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
    given = tf.reshape(lengths, [-1])
    lengths = tf.cast(given, tf.int32)
    shape = tf.shape(padded)
    whole = tf.equal(tf.cast(lengths, given.dtype), given)
    valid = tf.reduce_all(whole & (lengths >= 0) & (lengths <= shape[1]))
    rule = "`lengths` must hold, for each row, a whole number from 0 to the padded length."
    return length_mask(
        require(lengths, valid & tf.equal(tf.size(lengths), shape[0]), rule, given), shape[1]
    )


def _step_mask(x: tf.RaggedTensor) -> tf.Tensor:
    lengths = x.row_lengths()
    return length_mask(lengths, tf.maximum(tf.reduce_max(lengths), 0))
