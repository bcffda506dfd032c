"""RaggedLoss and RaggedMetric."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.layer import deserialized, serializable
from keras_layers._objectives.alignment import real_steps
from tf_ops._backends.dtypes import widened


@serializable
class RaggedLoss(keras.losses.Loss):
    """Averages a Keras loss over the real steps of a batch, giving 0 if there are none.

    >>> targets = tf.ragged.constant([[1.0, 1.0, 1.0], [5.0]])
    >>> float(keras_layers.RaggedLoss("mae")(targets, targets * 0))
    2.0

    Targets and predictions are both ragged, or one is ragged and the other padded at the end, or
    both are padded and the predictions have a Keras mask. Sample weights are per row or per step.
    Under `tf.distribute` the mean is over the steps of all replicas, and each returns its share.

    Args:
        loss: A loss, a loss function or the name of one. Its own reduction is not used.
    """

    def __init__(self, loss: Any, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)
        self.loss = keras.losses.get(loss)
        if not callable(self.loss):
            raise TypeError(f"`loss` must be a Keras loss. Received: loss={loss!r}")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        y_true, y_pred, weights = real_steps(y_true, y_pred, sample_weight)
        losses = widened(self.call(tf.cast(y_true, self.dtype), tf.cast(y_pred, self.dtype)))
        losses = tf.reduce_mean(losses, list(range(1, losses.shape.rank)))
        total = tf.reduce_sum(
            losses if weights is None else losses * tf.cast(weights, losses.dtype)
        )
        steps = tf.cast(tf.shape(y_pred)[0], total.dtype)
        if replica := tf.distribute.has_strategy() and tf.distribute.get_replica_context():
            steps = replica.all_reduce(tf.distribute.ReduceOp.SUM, steps)
        return tf.cast(total / tf.maximum(steps, 1), self.dtype)

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        """The loss of each of a flat batch of steps."""
        return getattr(self.loss, "call", self.loss)(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        loss = keras.saving.serialize_keras_object(self.loss)
        return {"loss": loss, "name": self.name, "dtype": self.dtype}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RaggedLoss":
        return cls(**deserialized(config, "loss"))


@serializable
class RaggedMetric(keras.metrics.Metric):
    """Measures a Keras metric over real steps. It takes what `RaggedLoss` takes.

    >>> metric = keras_layers.RaggedMetric("accuracy")
    >>> targets = tf.ragged.constant([[1, 0, 1], [1]])
    >>> float(metric(targets, tf.ragged.constant([[0.9, 0.8, 0.7], [0.6]])))
    0.75

    Args:
        metric: A metric, a metric function or the name of one. "accuracy" is binary, sparse or
            categorical according to the shapes, as in `compile`.
    """

    def __init__(self, metric: Any, name: str | None = None, dtype: Any = None) -> None:
        inner = _accuracy if metric in ("accuracy", "acc") else keras.metrics.get(metric)
        if not callable(inner):
            raise TypeError(f"`metric` must be a Keras metric. Received: metric={metric!r}")
        if not isinstance(inner, keras.metrics.Metric):
            inner = keras.metrics.MeanMetricWrapper(inner, name=inner.__name__, dtype=dtype)
        super().__init__(
            name=name or (metric if isinstance(metric, str) else inner.name), dtype=dtype
        )
        self.metric = inner
        self._metric_name = metric if isinstance(metric, str) else None

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y_true, y_pred, weights = real_steps(y_true, y_pred, sample_weight)
        self.metric.update_state(y_true, y_pred, sample_weight=weights)

    def result(self) -> Any:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()

    def get_config(self) -> dict[str, Any]:
        metric = self._metric_name or keras.saving.serialize_keras_object(self.metric)
        return {**super().get_config(), "metric": metric}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RaggedMetric":
        return cls(**deserialized(config, "metric"))


def _accuracy(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    if y_pred.shape[-1] == 1:
        return keras.metrics.binary_accuracy(y_true, y_pred)
    if y_true.shape.rank < y_pred.shape.rank or y_true.shape[-1] == 1:
        return keras.metrics.sparse_categorical_accuracy(y_true, y_pred)
    return keras.metrics.categorical_accuracy(y_true, y_pred)
