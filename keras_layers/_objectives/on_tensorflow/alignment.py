"""Lines up targets, predictions and weights as flat batches of real steps."""

from typing import Any

import tensorflow as tf

from keras_layers._keras.private import get_keras_mask
from keras_layers._keras.shapes import covers
from keras_layers._objectives.on_tensorflow.under_xla import nan_unless, real_steps, take_steps
from keras_layers._objectives.steps import (
    SAME_ROWS,
    WEIGHTS_FIT,
    Steps,
    check_ranks,
    is_per_row,
    with_a_last_axis,
)
from keras_layers._sequences.masks import broadcast_mask, length_mask
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import flat_values, is_ragged
from keras_layers._tensorflow.logits import keeping_logits
from tf_ops._tensorflow.arguments import Values, as_values
from tf_ops._tensorflow.assertions import collecting_conditions, require
from tf_ops._tensorflow.graphs import on_host
from tf_ops._tensorflow.ragged import (
    positions,
    require_same_rows,
    row_ids,
    row_lengths,
    with_ragged_rank,
)


def align(y_true: Any, y_pred: Any, weights: Any) -> Steps:
    """One entry for each real step. The predictions say which those are, if they can."""
    with collecting_conditions() as conditions:
        batch = _flattened(y_true, y_pred, weights)
    return batch._replace(y_pred=nan_unless(conditions, batch.y_pred))


def _flattened(y_true: Any, y_pred: Any, weights: Any) -> Steps:
    mask, true_mask = get_keras_mask(y_pred), get_keras_mask(y_true)
    y_true, y_pred = as_values(y_true), as_values(y_pred)
    check_ranks(y_true, y_pred)
    if is_ragged(y_pred) and not is_ragged(y_true) and covers(true_mask, 1):
        y_true = real_steps(y_true, true_mask).as_ragged(y_true)
    if getattr(y_pred, "ragged_rank", 0) > 1 and flat_values(y_pred).shape.rank == 1:
        # Its last axis is the features.
        y_pred = keeping_logits(lambda y: with_ragged_rank(y, y.ragged_rank - 1), y_pred)
    mask = broadcast_mask(mask, y_pred, 2) if covers(mask, 1) else None

    # Each round takes off one axis of steps: sentences, say, and then words.
    batch = Steps(y_true, y_pred, None if weights is None else as_values(weights))
    batch, mask = _without_an_axis(batch, mask)
    while is_ragged(batch.y_pred) or covers(mask, 1):
        batch, mask = _without_an_axis(batch, mask)
    y_true, weights = (with_ragged_rank(y, 0) for y in (batch.y_true, batch.weights))
    return with_a_last_axis(y_true, batch.y_pred, weights)


def _without_an_axis(batch: Steps, mask: Values | None) -> tuple[Steps, Values | None]:
    """Merges the first two axes, leaving out the masked steps."""
    y_true, y_pred, weights, *_ = batch
    if weights is not None and is_per_row(weights):
        weights = _for_each_slot(weights, y_pred)
    elif weights is not None and is_ragged(y_true) and not any(map(is_ragged, (y_pred, weights))):
        # They are padded like the predictions if they are as long, and else at the end.
        as_long = tf.equal(tf.shape(weights)[1], tf.shape(y_pred)[1])
        weights = real_steps(weights, _mask_of_rows(weights, y_true) | as_long).as_ragged(weights)
    if getattr(y_pred, "ragged_rank", 0) > 1:  # What is masked goes in a later round.
        y_true, weights = (_slots_of_rows(y, y_pred) for y in (y_true, weights))
        y_pred = keeping_logits(lambda y: y.values, y_pred)
        return Steps(y_true, y_pred, weights), getattr(mask, "values", None)

    if mask is None and not is_ragged(y_pred):
        rows = next((y for y in (y_true, weights) if is_ragged(y)), None)
        mask = None if rows is None else _mask_of_rows(y_pred, rows)
    elif is_ragged(y_true) and isinstance(mask, tf.Tensor) and mask.shape.rank == 2:
        # In a row that is padded at the end, the targets may end it sooner than the mask does.
        has_gap = tf.reduce_any(mask[:, 1:] & ~mask[:, :-1], 1, keepdims=True)
        mask &= _mask_of_rows(y_pred, y_true) | has_gap
    steps = real_steps(y_pred, mask)
    y_true, weights = (None if y is None else of_real_steps(y, steps) for y in (y_true, weights))
    inner_mask = steps.pack(steps.batch.mask) if covers(mask, 2) else None
    return Steps(y_true, keeping_logits(steps.pack, y_pred), weights), inner_mask


def of_real_steps(y: Values, steps: PackedBatch) -> Values:
    """The entries of ragged or padded targets for the predictions' packed steps."""
    y_pred = steps.batch.source
    if is_ragged(y_pred):
        return steps.take_real(_slots_of_rows(y, y_pred))
    shape = tf.shape(y_pred)
    if not is_ragged(y):
        own = tf.shape(y)
        with on_host():
            fits = tf.reduce_all(tf.equal(own[:2], shape[:2]))
        return steps.pack(require(y, fits, SAME_ROWS, "shape", own, "beside shape", shape))

    # A row holds either its real steps alone, or all its steps from the start, some masked.
    given = _lengths_within(y, shape)
    lengths, starts = (tf.cast(n, tf.int64)[:, tf.newaxis] for n in (given, y.row_splits[:-1]))
    is_real = tf.ones(shape[:2], tf.bool) if steps.batch.mask is None else steps.batch.step_mask
    counts = tf.cumsum(tf.cast(is_real, tf.int64), 1)
    totals = tf.reduce_sum(tf.cast(is_real, tf.int64), 1, keepdims=True)
    places = tf.where(tf.equal(totals, lengths), counts - 1, positions(shape[1]))
    fits = tf.reduce_all((places < lengths) | ~is_real)
    sources = require(starts + places, fits, SAME_ROWS, "rows of lengths", given)
    return take_steps(y.values, steps.pack(sources))


def _slots_of_rows(y: Values | None, rows: tf.RaggedTensor) -> Values | None:
    """The entries of `y`, ragged or padded at the end, for the outer slots of `rows`."""
    if y is None:
        return None
    if not is_ragged(y):
        return real_steps(y, _mask_of_rows(y, rows)).pack(y)
    splits = rows.row_splits
    if y.row_splits is splits:
        return y.values
    own, wanted = (
        tf.RaggedTensor.from_row_splits(y.flat_values, s, validate=False)
        for s in (y.row_splits, splits)
    )
    return y.with_flat_values(require_same_rows(own, wanted, SAME_ROWS).values).values


def _mask_of_rows(padded: tf.Tensor, rows: tf.RaggedTensor) -> tf.Tensor:
    """The mask of a tensor that is those rows, padded at the end."""
    shape = tf.shape(padded)
    return length_mask(_lengths_within(rows, shape), shape[1])


def _lengths_within(rows: tf.RaggedTensor, shape: tf.Tensor) -> tf.Tensor:
    """The rows' lengths, checked to fit a padded batch of this shape."""
    with on_host():
        lengths = row_lengths(rows.row_splits)
        fits = tf.equal(shape[0], tf.size(lengths)) & tf.reduce_all(lengths <= shape[1])
        received = "rows of lengths", lengths, "beside a padded tensor of shape", shape
        return require(lengths, fits, SAME_ROWS, *received)


def _for_each_slot(weights: tf.Tensor, like: Values) -> Values:
    rows = tf.size(like.row_splits) - 1 if is_ragged(like) else tf.shape(like)[0]
    weights = tf.reshape(weights, [-1]) if weights.shape.rank else tf.fill([rows], weights)
    fits = tf.equal(tf.size(weights), rows)
    weights = require(weights, fits, WEIGHTS_FIT, "shape", tf.shape(weights))
    if not is_ragged(like):
        return tf.broadcast_to(weights[:, tf.newaxis], tf.shape(like)[:2])
    splits = like.row_splits
    values = tf.gather(weights, row_ids(splits))
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)
