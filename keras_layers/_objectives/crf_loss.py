"""CRFLoss."""

import math
from typing import Any

from keras import ops

from keras_layers._backend import backend
from keras_layers._decoding.crf import CRF
from keras_layers._decoding.source import source_of
from keras_layers._keras.config import serializable
from keras_layers._objectives import on_backend
from keras_layers._objectives.labels import UNKNOWN, as_labels, tags_of_steps
from keras_layers._objectives.row_loss import RowLoss
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import Tensor, cast, keep_where, previous

# To remove a lower one, as of a move that is all but forbidden, would round the step's scores away.
_LOWEST_SHARE = -1e4


@serializable
@backend.without_autograph
class CRFLoss(RowLoss):
    """The negative log-likelihood of each row's tags under a `CRF`, averaged over the rows.

    It finds the scores and the layer's weights on the tensor that the layer returned. Tags that
    make a move which is not allowed give their row a loss of inf, and a gradient of 0.

    >>> predictions = keras_layers.CRF()(tf.zeros([1, 3, 2]))
    >>> round(float(tf.exp(-keras_layers.CRFLoss()([[0, 1, -1]], predictions))), 3)  # 2 paths of 8
    0.25

    Args:
        name, reduction, dtype: As in `keras.losses.Loss`. With `reduction=None` it gives each row's
            loss.

    Call arguments:
        y_true: Tags of shape `(batch, time)`, ragged or padded as for `RaggedLoss`. A tag of -1 is
            unknown, and is summed over.
        y_pred: What a `CRF` layer returned, as it is.
        sample_weight: One weight for each row.

    Returns:
        A scalar.
    """

    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        source = source_of(on_backend.as_returned(y_pred), CRF)
        if source is None:
            raise ValueError(
                "CRFLoss needs the scores behind a CRF layer's output, and these predictions have "
                "none. End the model in `CRF()`, and pass this loss to `compile` itself. They are "
                "lost in what `predict` or a `tf.function` returns, or a loss function is given."
            )
        self._refuse_lost_mask(source.scores)
        return source.scores.by_rows(
            lambda scores, labels: _losses(PackedBatch(scores), labels, source.weights),
            as_labels(y_true, "tags"),
        )


def _losses(steps: PackedBatch, labels: Any, weights: dict[str, Tensor]) -> Tensor:
    """The log partition, less that of the labelled paths.

    Both are taken with each step's share of the labels' score removed. So a long row's loss is no
    difference of two large numbers, and if all is known, the second is 0 and can be skipped.
    """
    count = steps.values.shape[1]
    tags = tags_of_steps(labels, steps, count, "Labels")
    shares = _shares_of_score(steps, ops.maximum(tags, 0), **weights)
    is_plain = ops.not_equal(tags, UNKNOWN) & (shares > _LOWEST_SHARE)
    scores = steps.values - keep_where(is_plain, shares)[:, None]
    of_all = backend.apply("ChainPartition", scores=scores, segments=steps.segments, **weights)[0]

    segments = steps.segments
    if backend.is_native("ChainPartition"):  # With empty rows, the kernel has nothing to do.
        is_needed = cast(~ops.all(is_plain), segments.row_splits.dtype.name)
        segments = segments._replace(row_splits=segments.row_splits * is_needed, padded=True)
    fits = ops.equal(tags[:, None], backend.arange(count)) | ops.equal(tags, UNKNOWN)[:, None]
    labelled = keep_where(fits, scores, -math.inf)
    of_labels = backend.apply("ChainPartition", scores=labelled, segments=segments, **weights)[0]
    is_possible = ops.not_equal(of_labels, -math.inf) | ops.isnan(of_all)
    return keep_where(is_possible, of_all - of_labels, math.inf)


def _shares_of_score(
    steps: PackedBatch, tags: Tensor, transitions: Tensor, start: Tensor, end: Tensor
) -> Tensor:
    """Each step's score for its tag, with the move into it, and any out of its chain."""
    length, count = backend.shape(steps.values)
    opens = steps.head_flags
    closes = ops.concatenate([opens[1:], opens[:1]])
    moves = ops.reshape(ops.concatenate([transitions, start[None]]), [-1])
    return (
        backend.take(ops.reshape(steps.values, [-1]), backend.arange(length) * count + tags)
        + backend.take(moves, keep_where(~opens, previous(tags), count) * count + tags)
        + keep_where(closes, backend.take(end, tags))
    )
