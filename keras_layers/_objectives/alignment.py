"""Lines up targets, predictions and weights as flat batches of real steps."""

from typing import Any

import tensorflow as tf

from keras_layers._keras.private import get_keras_mask
from keras_layers._sequences.masks import length_mask, to_ragged
from tf_ops import _ragged
from tf_ops._functions.arguments import as_values
from tf_ops._tensorflow.assertions import require


def real_steps(
    y_true: Any, y_pred: Any, weights: Any
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
    mask = get_keras_mask(y_pred)
    y_true, y_pred = as_values(y_true), as_values(y_pred)
    if min(len(y_true.shape), len(y_pred.shape)) < 2:
        raise ValueError(
            "Targets and predictions must have shape (batch, time, ...). "
            f"Received: shapes {y_true.shape} and {y_pred.shape}"
        )
    rows = next((y for y in (y_pred, y_true) if isinstance(y, tf.RaggedTensor)), None)
    if rows is None:
        mask = tf.ones(tf.shape(y_pred)[:2], tf.bool) if mask is None else mask
        rows = to_ragged(mask, mask)
    else:
        rows, mask = _ragged.with_ragged_rank(rows, 1), None

    y_true, y_pred = (_steps_of(y, rows, mask) for y in (y_true, y_pred))
    # Keras's losses reduce the last axis, which must not be the steps.
    if y_pred.shape.rank == 1:
        y_pred = y_pred[:, tf.newaxis]
    if y_true.shape.rank == 1 and y_pred.shape[1:] == [1]:
        y_true = y_true[:, tf.newaxis]
    return (
        y_true,
        y_pred,
        None if weights is None else _step_weights(as_values(weights), rows, mask),
    )


def _steps_of(y: Any, rows: tf.RaggedTensor, mask: tf.Tensor | None) -> tf.Tensor:
    rule = "Targets, predictions and per-step weights must have the same rows."
    if isinstance(y, tf.RaggedTensor):
        return _ragged.require_same_rows(_ragged.with_ragged_rank(y, 1), rows, rule).values
    shape, lengths = tf.shape(y), tf.cast(rows.row_lengths(), tf.int32)
    if mask is None:
        fits = tf.equal(shape[0], tf.size(lengths)) & tf.reduce_all(lengths <= shape[1])
        mask = length_mask(lengths, shape[1])
    else:
        fits = tf.reduce_all(tf.equal(shape[:2], tf.shape(mask)))
    return to_ragged(require(y, fits, rule, shape), mask).values


def _step_weights(weights: Any, rows: tf.RaggedTensor, mask: tf.Tensor | None) -> tf.Tensor:
    steps = tf.shape(rows.values)[0]
    if weights.shape.rank == 0:
        return tf.fill([steps], weights)
    if isinstance(weights, tf.RaggedTensor) or weights.shape[1:] not in ([], [1]):
        return _steps_of(weights, rows, mask)
    fits = tf.equal(tf.size(weights), tf.size(rows.row_splits) - 1)
    weights = require(
        weights, fits, "`sample_weight` must have one entry a row.", tf.shape(weights)
    )
    return tf.gather(tf.reshape(weights, [-1]), _ragged.step_rows(rows.row_splits, steps))
