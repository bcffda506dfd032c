"""Reversing the rows of a ragged tensor, by ops that a GPU and LiteRT have."""

from typing import Any

import tensorflow as tf

from tf_ops._for_layers import positions, row_ids, take

_FLIP = (slice(None), slice(None, None, -1))


def flip_rows(x: tf.RaggedTensor) -> tf.RaggedTensor:
    slots = tf.shape(x.values)[0]
    ends = tf.gather(x.row_splits[:-1] + x.row_splits[1:], row_ids(x.row_splits, slots))
    values = take(x.values, ends - 1 - positions(slots, ends.dtype))
    return _Flipped.from_row_splits(values, x.row_splits, validate=False)


class _Flipped(tf.RaggedTensor):
    """`Bidirectional` casts it and flips it back. The stock flip would take a `RaggedRange`."""

    def with_values(self, new_values: Any) -> tf.RaggedTensor:
        return _Flipped.from_row_splits(new_values, self.row_splits, validate=False)

    def __getitem__(self, key: Any) -> Any:
        is_slices = isinstance(key, tuple) and all(isinstance(part, slice) for part in key)
        return flip_rows(self) if is_slices and key == _FLIP else super().__getitem__(key)

    def __reduce__(self) -> Any:
        return tf.RaggedTensor.from_row_splits, (self.values, self.row_splits)


# Keras knows a ragged tensor by its class's name and module, not by `isinstance`.
_Flipped.__name__, _Flipped.__module__ = tf.RaggedTensor.__name__, tf.RaggedTensor.__module__
