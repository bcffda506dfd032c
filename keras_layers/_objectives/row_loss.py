"""The base of the losses that give each row one value."""

from typing import Any

import keras
from keras import ops

from keras_layers._backend import backend
from keras_layers._keras.private import (
    is_building,
    is_trained_with_class_weight,
    reduce_weighted_values,
)
from keras_layers._objectives.labels import weights_of_rows
from keras_layers._sequences.values import Tensor, cast, keep_where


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
