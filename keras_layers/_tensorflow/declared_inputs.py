"""What a layer learns from `keras.Input`, for data whose own shape says less."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.shapes import Shape
from tf_ops._for_layers import known_lengths, may_be_converted, with_ragged_rank


class DeclaredShapes:
    """The shapes that a layer's inputs had in symbolic calls. Only what all agree on counts."""

    def __init__(self) -> None:
        self._shapes: dict[tuple[int, int], set[Shape]] = {}  # By input and rank.
        self._constants: list[tf.Tensor] = []

    def add(self, position: int, shape: Shape) -> None:
        self._shapes.setdefault((position, len(shape)), set()).add(tuple(shape))

    def uncaptured(self, x: Any, beside: Any) -> Any:
        """`x`, or a copy in the graph if it is a constant that a model was built with.

        Keras's ONNX export would make a captured tensor one more input of the file.
        """
        if isinstance(beside, keras.KerasTensor) and isinstance(x, tf.Tensor):
            self._constants.append(x)
        elif may_be_converted() and any(x is constant for constant in self._constants):
            return tf.constant(tf.get_static_value(x))
        return x

    def with_dense_features(self, position: int, x: Any) -> Any:
        """Makes the feature axes dense, where `tf.ragged.constant` has made them ragged."""
        if not isinstance(x, tf.RaggedTensor) or x.ragged_rank == 1:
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
        """For each axis, the sizes that it was declared with."""
        shapes = self._shapes.get((position, rank), ())
        return [{shape[axis] for shape in shapes} for axis in range(rank)]
