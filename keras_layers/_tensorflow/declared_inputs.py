"""What a layer learns from its symbolic calls, for data that says less itself."""

import functools
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.private import get_keras_mask, set_keras_mask
from keras_layers._keras.shapes import Shape
from keras_layers._tensorflow.logits import keeping_logits
from tf_ops._tensorflow.converters import may_be_converted
from tf_ops._tensorflow.ragged import known_lengths, with_ragged_rank


class DeclaredInputs:
    """The shapes that a layer's inputs had, and the constants among them."""

    def __init__(self) -> None:
        self._shapes: dict[tuple[int, int], set[Shape]] = {}  # By input and rank.
        self._constants: list[tf.Tensor] = []

    def add(self, leaves: list[Any]) -> None:
        for position, x in enumerate(leaves):
            if isinstance(x, keras.KerasTensor):
                self._shapes.setdefault((position, len(x.shape)), set()).add(tuple(x.shape))
            elif isinstance(x, tf.Tensor):
                self._constants.append(x)

    def adapted(self, position: int, x: Any) -> Any:
        """An input with its features dense, and a constant one as a part of the graph."""
        if isinstance(x, tf.RaggedTensor):
            # This also moves a bare activation's logits to the flat values, which layers take.
            y = keeping_logits(functools.partial(self._with_dense_features, position), x)
            if y is not x:
                set_keras_mask(y, get_keras_mask(x))
            return y
        is_constant = any(x is constant for constant in self._constants)
        return _uncaptured(x) if is_constant and may_be_converted() else x

    def _with_dense_features(self, position: int, x: tf.RaggedTensor) -> tf.RaggedTensor:
        """Makes the feature axes dense, where `tf.ragged.constant` has made them ragged."""
        if x.ragged_rank == 1:
            return x
        declared = self._sizes(position, x.shape.rank)
        if not declared[0]:  # Then only the data can tell.
            holds_scalars = x.flat_values.shape.rank == 1
            is_uniform = holds_scalars and len(known_lengths(x.nested_row_splits[-1])) == 1
            return with_ragged_rank(x, x.ragged_rank - 1) if is_uniform else x
        while x.ragged_rank > 1 and None not in (sizes := declared[x.ragged_rank]):
            tells_size = len(sizes) == 1 and not known_lengths(x.nested_row_splits[-1])
            x = with_ragged_rank(x, x.ragged_rank - 1, min(sizes) if tells_size else None)
        return x

    def _sizes(self, position: int, rank: int) -> list[set[int | None]]:
        """For each axis, the sizes that it was declared with. Only what all agree on counts."""
        shapes = self._shapes.get((position, rank), ())
        return [{shape[axis] for shape in shapes} for axis in range(rank)]


def _uncaptured(constant: tf.Tensor) -> tf.Tensor:
    """Keras's ONNX export would make a captured tensor one more input of the file."""
    copy = tf.constant(tf.get_static_value(constant))
    if (mask := get_keras_mask(constant)) is not None:
        set_keras_mask(copy, _uncaptured(mask))
    return copy
