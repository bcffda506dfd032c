"""Keras masks, brought into the form of the data that they cover."""

import tensorflow as tf

from keras_layers._sequences.values import flat_values, map_values, with_trailing_axes
from tf_ops._for_layers import Values, positions, require_same_rows, row_ids, with_ragged_rank


def broadcast_mask(mask: Values, x: Values, rank: int) -> Values:
    """`mask` as booleans with the rows of `x`, and its sizes on at least the first `rank` axes."""
    mask = map_values(lambda values: tf.cast(values, tf.bool), mask)
    if not isinstance(x, tf.RaggedTensor):
        return _broadcast(with_ragged_rank(mask, 0), x, max(rank, len(mask.shape)))
    if len(mask.shape) > 1 and not isinstance(mask, tf.RaggedTensor):
        raise ValueError(
            "The mask of a ragged tensor must be ragged, with the same rows. "
            f"Received: a dense mask of shape {mask.shape}"
        )
    flat_rank = max(rank, len(mask.shape), x.ragged_rank + 1) - x.ragged_rank
    mask = with_ragged_rank(mask, x.ragged_rank)
    values, depth = flat_values(mask), getattr(mask, "ragged_rank", 0)
    if depth > 0:
        splits = x.nested_row_splits[:depth]
        rows = tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)
        values = require_same_rows(mask, rows, "A mask must have its data's rows.").flat_values
    else:
        values |= tf.zeros([x.nrows()], tf.bool)
    for splits in x.nested_row_splits[depth:]:
        values = tf.gather(values, row_ids(splits))
    return x.with_flat_values(_broadcast(values, x.flat_values, flat_rank))


def length_mask(lengths: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    """The mask of rows that are padded at the end."""
    return positions(time) < tf.cast(lengths, tf.int64)[:, tf.newaxis]


def _broadcast(mask: tf.Tensor, x: tf.Tensor, rank: int) -> tf.Tensor:
    wanted = x.shape[:rank]
    if mask.shape == wanted and wanted.is_fully_defined():
        return mask
    fits = mask.shape.rank <= x.shape.rank and all(
        size in (None, 1) or size == (goal or size)
        for size, goal in zip(mask.shape, wanted, strict=False)
    )
    if not fits:
        raise ValueError(
            f"A mask must broadcast to the first axes of its data, of shape {x.shape}. "
            f"Received: mask.shape={mask.shape}"
        )
    mask = with_trailing_axes(mask, rank - mask.shape.rank)
    mask |= tf.zeros(tf.shape(x)[:rank], tf.bool)
    mask.set_shape(wanted)
    return mask
