"""Small layers that fit a model's own to pieces, as `ToRagged` and nested models are left out."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._base.layer import SequenceLayer
from keras_layers._keras.config import serializable
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.padding import cut_like, never_empty
from keras_layers._sequences.values import keep_where


@serializable
class Recast(SequenceLayer):
    """Its input in another type, with or without its mask."""

    _config_keys = ("to", "keeps_mask")

    def __init__(self, to: str, keeps_mask: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.to, self.keeps_mask = to, keeps_mask

    def call(self, inputs: tf.Tensor, mask: Any = None) -> tf.Tensor:
        return tf.identity(tf.cast(inputs, self.to))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return previous_mask if self.keeps_mask else None

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, self.to)


@serializable
class IsReal(SequenceLayer):
    """For each step, whether its mask lets it through."""

    def call(self, inputs: tf.Tensor, mask: Any = None) -> tf.Tensor:
        steps = RealSteps(inputs, mask)
        if steps.mask is None:
            return tf.ones(tf.shape(inputs)[:2], tf.bool)
        return tf.identity(steps.from_slots(steps.is_real))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape[:2], "bool")


@serializable
class KeepOnly(SequenceLayer):
    """Zeros in the steps that are not kept."""

    def call(self, inputs: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
        return keep_where(kept, inputs)

    def compute_output_spec(self, inputs: Any, kept: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)


@serializable
class NeverEmpty(SequenceLayer):
    """A step of zeros in place of none."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return never_empty(inputs)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)


@serializable
class CutLike(SequenceLayer):
    """Undoes `NeverEmpty`."""

    def call(self, inputs: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
        return cut_like(like, inputs)

    def compute_output_spec(self, inputs: Any, like: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)
