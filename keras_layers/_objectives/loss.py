"""RaggedLoss."""

import functools
import math
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.config import deserialized, serializable
from keras_layers._keras.private import get_keras_mask, is_trained_with_class_weight
from keras_layers._objectives.class_weights import parse_class_weight, weights_of
from keras_layers._objectives.function_probe import FunctionProbe
from keras_layers._objectives.on_tensorflow.alignment import align
from keras_layers._objectives.on_tensorflow.label_width import with_known_width
from keras_layers._objectives.on_tensorflow.under_xla import (
    at_a_fixed_size,
    padded_size,
    refusing_doubtful_ops,
)
from keras_layers._sequences.values import keep_where, with_trailing_axes
from keras_layers._tensorflow.logits import keeping_logits
from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.dtypes import widened
from tf_ops._tensorflow.private import without_autograph


@serializable
@without_autograph
class RaggedLoss(keras.losses.Loss):
    """Averages a Keras loss over the real steps of a batch.

    Under `tf.distribute` the mean is over the steps of all replicas, and each returns its share.

    >>> targets = tf.ragged.constant([[1.0, 1.0, 1.0], [5.0]])
    >>> float(keras_layers.RaggedLoss("mae")(targets, targets * 0))
    2.0

    Args:
        loss: A loss, a loss function or the name of one. It gets one flat batch of steps, and its
            own reduction is not used. If it returns a scalar, that is taken as the mean. Labels
            that equal its `ignore_class` do not count as steps. A listwise loss raises.
        name, dtype: As in `keras.losses.Loss`.
        class_weight: A dict from class to weight, or a list of weights. Each step is weighted by
            its label. Keras's `fit(class_weight=...)` raises, as it would weigh whole rows.

    Call arguments:
        y_true: Targets of shape `(batch, time, ...)`. They are ragged, or padded like `y_pred`. If
            `y_pred` is ragged, any padding of the targets must be at the end.
        y_pred: Predictions of shape `(batch, time, ...)`, ragged or padded with a Keras mask.
        sample_weight: One weight per row, or one per step.

    Returns:
        A scalar. It is 0 if the batch has no real step.
    """

    def __init__(
        self, loss: Any, name: str | None = None, dtype: Any = None, *, class_weight: Any = None
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self.loss = keras.losses.get(loss)
        if not callable(self.loss):
            raise TypeError(f"`loss` must be a Keras loss. Received: loss={loss!r}")
        self.class_weight = parse_class_weight(class_weight)
        self._probe = FunctionProbe(self.loss)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        if sample_weight is not None and is_trained_with_class_weight(self):
            raise ValueError(
                "Keras's `class_weight` would weigh whole rows, by an argmax over time. To weigh "
                "each step by its label, pass it as `RaggedLoss(loss, class_weight=...)` instead."
            )
        given = y_true, y_pred, sample_weight
        y_true, y_pred, weights = align(*given)
        slots = padded_size(*given, y_pred)
        total, count = with_known_width(
            lambda y_true: self._total_and_count(y_true, y_pred, weights, slots), y_true, y_pred
        )
        if replica := tf.distribute.has_strategy() and tf.distribute.get_replica_context():
            count = replica.all_reduce(tf.distribute.ReduceOp.SUM, count)
        return tf.cast(total / tf.maximum(count, 1), self.dtype)

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        """The loss of each of a flat batch of steps."""
        return getattr(self.loss, "call", self.loss)(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        loss = keras.saving.serialize_keras_object(self.loss)
        weights = {str(c): w for c, w in self.class_weight.items()} if self.class_weight else None
        return {"loss": loss, "name": self.name, "dtype": self.dtype, "class_weight": weights}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RaggedLoss":
        return cls(**deserialized(config, "loss"))

    def _total_and_count(
        self, y_true: tf.Tensor, y_pred: tf.Tensor, step_weights: Any, slots: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        y_pred, is_real = keeping_logits(self._cast, y_pred), None
        has_own_call = _has_own_call(self.loss)
        call = functools.partial(self._mean_by_own_call, weights=[]) if has_own_call else self.call
        if self._probe.is_stepwise(call, self._cast(y_true), y_pred) and slots is not None:
            batch = at_a_fixed_size(slots, y_true, y_pred, step_weights)
            (is_real, y_true, y_pred, step_weights), slots = batch, None
        weights = [] if step_weights is None else [step_weights]
        if self.class_weight is not None:
            weights.append(weights_of(self.class_weight, y_true, y_pred))

        with refusing_doubtful_ops(self.loss, slots):
            if has_own_call:
                losses, weights = self._mean_by_own_call(self._cast(y_true), y_pred, weights), []
            else:
                losses = self.call(self._cast(y_true), y_pred)
        counted, losses = get_keras_mask(losses), widened(tf.convert_to_tensor(losses))
        if losses.shape.rank == 0:
            if weights:
                raise ValueError(
                    "To be weighted, a loss must return one value per step. "
                    f"Received: a scalar from {self.loss!r}"
                )
            losses = tf.fill(tf.shape(y_pred)[:1], losses)
        for factor in weights:
            losses *= tf.cast(_with_rank_of(losses, factor), losses.dtype)

        if is_real is not None:
            counted = keep_where(
                is_real, tf.ones_like(losses, tf.bool) if counted is None else counted
            )
        count = tf.size(losses) if counted is None else tf.math.count_nonzero(counted)
        return tf.reduce_sum(keep_where(counted, losses)), tf.cast(count, losses.dtype)

    def _mean_by_own_call(self, y_true: tf.Tensor, y_pred: tf.Tensor, weights: Tensors) -> Any:
        loss = object.__new__(type(self.loss))  # `copy.copy` would need a registered class.
        vars(loss).update(vars(self.loss), reduction="sum_over_batch_size")
        factors = [tf.cast(_with_rank_of(y_pred[..., 0], w), self.dtype) for w in weights]
        share = loss(y_true, y_pred, math.prod(factors)) if weights else loss(y_true, y_pred)
        return share * tf.distribute.get_strategy().num_replicas_in_sync

    def _cast(self, y: tf.Tensor) -> tf.Tensor:
        return y if y.dtype.is_complex else tf.cast(y, self.dtype)


def _has_own_call(loss: Any) -> bool:
    """Whether it does more around `call` than to weigh and reduce."""
    is_class = isinstance(loss, keras.losses.Loss)
    return is_class and type(loss).__call__ is not keras.losses.Loss.__call__


def _with_rank_of(losses: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Both have the steps on their first axis, and must not be broadcast against each other."""
    extra = weights.shape[losses.shape.rank :]
    if any(size not in (1, None) for size in extra):
        raise ValueError(
            f"The loss has shape {losses.shape[1:]} at each step, and the weights must broadcast "
            f"to that. Received: weights of shape {weights.shape[1:]} at each step"
        )
    if extra.rank:
        return tf.squeeze(weights, list(range(losses.shape.rank, weights.shape.rank)))
    return with_trailing_axes(weights, losses.shape.rank - weights.shape.rank)
