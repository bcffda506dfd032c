"""The base of the losses that give each row one value."""

from typing import Any

import keras
from keras import ops

from keras_layers._backend import backend
from keras_layers._base.scored_steps import scored_steps
from keras_layers._keras.private import (
    get_keras_mask,
    is_building,
    is_trained_with_class_weight,
    maker_of,
    reduce_weighted_values,
    scoring_models,
)
from keras_layers._keras.shapes import covers
from keras_layers._objectives.labels import weights_of_rows
from keras_layers._reshaping.to_padded import ToPadded
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.values import Tensor, cast, is_ragged, keep_where


@backend.without_autograph
class RowLoss(keras.losses.Loss):
    """`call` gets the targets and the predictions as they were given, with all that they carry."""

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        if sample_weight is not None and is_trained_with_class_weight(self):
            raise ValueError(
                f"{type(self).__name__} scores whole rows, which have no class to weigh. Pass "
                "`sample_weight` instead of `class_weight`, with one entry for each row."
            )
        if is_building():  # Keras's placeholders carry no scores, and have no rows.
            losses = ops.zeros((backend.row_count(y_pred),))
        else:
            losses = self.call(y_true, y_pred)
        if sample_weight is not None:
            sample_weight = weights_of_rows(sample_weight, backend.row_count(losses), self.dtype)
            losses = keep_where(ops.not_equal(sample_weight, 0), losses)  # They may be inf.
        losses = cast(losses, self.dtype)
        return reduce_weighted_values(losses, sample_weight, None, self.reduction, self.dtype)

    def _refuse_lost_mask(self, scores: Batch) -> None:
        """If the scores have none, though the model had padded steps on the way to them."""
        if scores.mask is not None or is_ragged(scores.source):
            return
        for model in scoring_models():
            for x in scored_steps(model, lambda loss: loss is self):
                if covers(get_keras_mask(x), 1) or isinstance(maker_of(x), ToPadded):
                    raise ValueError(
                        f"{type(self).__name__} would count the padding as steps, as a layer after "
                        f"`{maker_of(x).name}` drops the mask. Put that layer in `WithPadding`."
                    )
