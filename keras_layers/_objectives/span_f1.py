"""SpanF1."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from _keras_scan.dtypes import wide_type
from _keras_scan.segments import Segments
from keras_layers._backend import backend
from keras_layers._decoding.crf import CRF
from keras_layers._decoding.source import source_of
from keras_layers._decoding.tag_scheme import TagScheme
from keras_layers._keras.config import serializable
from keras_layers._keras.private import get_keras_mask, is_building, set_metric_direction
from keras_layers._objectives import on_backend
from keras_layers._objectives.labels import UNKNOWN, as_labels, tags_of_steps, weights_of_rows
from keras_layers._sequences.batch import SCANS, Batch, running_count
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import (
    Tensor,
    cast,
    keep_where,
    map_values,
    take_or_fill,
)


@serializable
@backend.without_autograph
class SpanF1(keras.metrics.Metric):
    """The F1 score of whole spans, as conlleval counts them. Higher is better.

    A span is right if its start, its end and its kind all are. An `I-` tag that cannot go on with a
    span opens one. Steps whose label is -1 are left out, as if they were masked.

    >>> metric = keras_layers.SpanF1(["O", "B-PER", "I-PER"])
    >>> float(metric([[1, 2, 0, 1]], [[1, 0, 0, 2]]))
    0.5

    Args:
        tag_names: The name of each tag, in the BIO, BIOES or BILOU scheme.
        name, dtype: As in `keras.metrics.Metric`.

    Call arguments:
        y_true: Tags, as for `CRFLoss`.
        y_pred: Tags of shape `(batch, time)`, or scores with one more axis, whose best tags are
            taken. They are ragged, or padded with a Keras mask. If a `CRF` gave them, no span
            crosses its `segment_ids`.
        sample_weight: One weight for each row.

    Returns:
        A scalar, over all the batches since the last reset. It is 0 if there is no span.
    """

    def __init__(self, tag_names: Sequence[str], name: str = "span_f1", dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)
        self._scheme, self.tag_names = TagScheme(tag_names), list(map(str, tag_names))
        set_metric_direction(self, "up")
        # The spans that match, and those of the labels and of the predictions together.
        self.counts = self.add_variable((2,), "zeros", wide_type(self.dtype), name="counts")

    @backend.without_autograph
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if is_building():
            return
        predictions, are_valid = self._predictions(on_backend.as_returned(y_pred))
        rows, weights = backend.row_count(predictions.source), sample_weight
        weights = weights_of_rows(1 if weights is None else weights, rows, self.counts.dtype)
        counts = predictions.by_rows(
            functools.partial(self._counts, are_valid), as_labels(y_true, "tags"), weights
        )
        self.counts.assign_add(ops.sum(counts, 0))

    def result(self) -> Tensor:
        matches, spans = ops.unstack(self.counts)
        return cast(ops.divide_no_nan(2 * matches, spans), self.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tag_names": self.tag_names}

    def _predictions(self, y_pred: Any) -> tuple[Batch, bool]:
        """The tags, and whether it is known that each has a name."""
        source, tags = source_of(y_pred, CRF), backend.as_tensor(y_pred)
        count = source.scores.values.shape[-1] if source else None
        if len(tags.shape) == 3:
            tags = backend.with_ragged_rank(tags, 1)
            tags, count = map_values(backend.argmax, tags), tags.shape[2]
        if len(tags.shape) != 2 or count not in (None, len(self.tag_names)):
            raise ValueError(
                "SpanF1 takes tags of shape (batch, time), or scores for each of its "
                f"{len(self.tag_names)} names. Received: shape {tags.shape}, from {count} scores"
            )
        ids = source and source.scores.segment_ids
        return Batch(tags, get_keras_mask(y_pred), 1, ids), count is not None

    def _counts(self, are_valid: bool, predictions: Batch, labels: Any, weights: Tensor) -> Tensor:
        """What each step adds to the two."""
        steps, count = PackedBatch(predictions), len(self.tag_names)
        true = tags_of_steps(labels, steps, count, "Labels")
        found = steps.values
        if not are_valid:
            found = tags_of_steps(predictions.source, steps, count, "Predictions")
        is_counted, numbers = true != UNKNOWN, backend.arange(backend.shape(true)[0])
        segments = Segments(segment_ids=running_count(steps.head_flags, Segments()))

        def latest(is_wanted: Tensor, exclusive: bool = False) -> Tensor:
            """The number of such a step in the same sequence, or else one below 0."""
            return SCANS.scan("max", keep_where(is_wanted, numbers, -1), segments, exclusive)

        before = latest(is_counted, exclusive=True)

        def spans(tags: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            """Each step's kind of span, whether that goes on from before, and where it began."""
            tags = keep_where(tags >= 0, tags, count)
            moves = take_or_fill(tags, before, before >= 0, count) * (count + 1) + tags
            goes_on = _looked_up(self._scheme.continues, moves) > 0
            return _looked_up(self._scheme.kinds, tags), goes_on, latest(is_counted & ~goes_on)

        (kinds, found_kinds), goes_on, starts = zip(spans(true), spans(found), strict=True)
        agree = cast(
            (kinds >= 0) & (kinds == found_kinds) & (starts[0] == starts[1]), backend.INDEX
        )
        # Two spans that begin alike are a match, until only one of them goes on.
        parted = keep_where(goes_on[0] != goes_on[1], take_or_fill(agree, before, before >= 0))
        matches = keep_where(~goes_on[0], agree) - parted
        begun = [
            cast((k >= 0) & ~g, backend.INDEX)
            for k, g in zip((kinds, found_kinds), goes_on, strict=True)
        ]
        counts = keep_where(is_counted, ops.stack([matches, begun[0] + begun[1]], 1))
        weights = backend.spread_over_steps(weights, steps.row_splits, backend.shape(true)[0])
        return cast(counts, self.counts.dtype) * weights[:, None]


def _looked_up(table: Any, places: Tensor) -> Tensor:
    return backend.gather(ops.convert_to_tensor(table.ravel().astype(int), backend.INDEX), places)
