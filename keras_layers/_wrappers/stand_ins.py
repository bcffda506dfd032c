"""Where XLA needs a fixed size, a real step stands in for each masked one in PerStep's batch."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from _keras_scan.dtypes import wide_type
from keras_layers._keras.private import is_building, taking_losses
from keras_layers._keras.regularizers import regularizing
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.masks import broadcast_mask
from keras_layers._sequences.values import Tensor, dtype_of, keep_where
from keras_layers._wrappers.step_masks import batch_normalizations
from keras_layers._wrappers.step_mixing import mixes_steps


def mask_for(layer: keras.layers.Layer, steps: Tensor, batch: Batch, training: Any) -> Any:
    """The mask, if any, that goes with `steps`. Raises if the stand-ins would change the others."""
    normalizations = batch_normalizations(layer) if training else []
    if normalizations == [layer]:
        return broadcast_mask(batch.flatten(batch.mask), steps, len(steps.shape) - 1)
    if normalizations:
        _refuse("a BatchNormalization inside another layer. Give it a PerStep of its own, or use")
    if mixes_steps(layer, steps, training):
        _refuse(f"`{layer.name}`, whose result for a step depends on the rest of its batch. Use")
    return batch.flatten(batch.mask) if batch.masks_features else None


@contextlib.contextmanager
def losses_of_real_steps(layer: keras.layers.Layer, is_real: Tensor) -> Iterator[None]:
    regularized = []

    def of_real_steps(regularizer: Any, y: Tensor) -> Tensor:
        """Keras divides this by all the slots."""
        regularized.append(regularizer)
        loss = regularizer(keep_where(is_real, y))
        share = ops.mean(ops.cast(is_real, wide_type(dtype_of(loss))))
        return ops.cast(ops.divide_no_nan(ops.cast(loss, share.dtype), share), loss.dtype)

    with taking_losses(layer) as losses, regularizing(layer, of_real_steps):
        yield
    if len(losses) > len(regularized):
        _refuse(f"the loss that `{layer.name}` adds. Give it an `activity_regularizer`, or use")
    for loss in losses:
        layer.add_loss(loss)


def _refuse(what: str) -> None:
    if not is_building():  # Then only shapes matter, and the real steps may run uncompiled.
        raise ValueError(
            f"Under XLA, PerStep cannot keep masked steps out of {what} jit_compile=False."
        )
