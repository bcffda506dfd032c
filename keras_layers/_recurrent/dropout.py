"""Dropout that takes the same features from every step of a sequence."""

from typing import Any

import keras
from keras import ops

from keras_layers._backend import backend
from keras_layers._sequences.batch import SCANS, Batch, running_count
from keras_layers._sequences.values import Tensor, keep_where


def drop_features(x: Tensor, batch: Batch, rate: float, seed: keras.random.SeedGenerator) -> Tensor:
    """`x` has the batch's slots, and one axis of features."""

    def draw(*rows: Any) -> Tensor:
        return keras.random.dropout(ops.ones((*rows, x.shape[-1]), x.dtype), rate, seed=seed)

    rows, segments = backend.row_count(batch.source), batch.segments._replace(reverse=False)
    if segments.row_splits is not None:
        return x * backend.spread_over_steps(draw(rows), segments.row_splits, *batch.slot_shape)
    if segments.segment_ids is None:
        return x * draw(rows, 1)
    # Every slot draws, and a segment keeps what its first one drew.
    is_first = running_count(ops.ones(batch.slot_shape, "bool"), segments) < 2
    return x * SCANS.scan("sum", keep_where(is_first, draw(*batch.slot_shape)), segments, False)
