"""RaggedMetric."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.config import deserialized, serializable
from keras_layers._keras.private import metric_direction, set_metric_direction
from keras_layers._objectives.alignment import align
from keras_layers._objectives.under_xla import warning_of_doubtful_ops


@serializable
class RaggedMetric(keras.metrics.Metric):
    """Measures a Keras metric over the real steps.

    >>> metric = keras_layers.RaggedMetric("accuracy")
    >>> targets = tf.ragged.constant([[1, 0, 1], [1]])
    >>> float(metric(targets, tf.ragged.constant([[0.9, 0.8, 0.7], [0.6]])))
    0.75

    Args:
        metric: A metric, a metric function or the name of one. As in `compile`, the shapes decide
            whether "accuracy" is binary, sparse or categorical. Labels that equal the metric's
            `ignore_class` do not count as steps.
        name, dtype: As in `keras.metrics.Metric`.

    Call arguments:
        y_true, y_pred, sample_weight: As in `RaggedLoss`.

    Returns:
        The wrapped metric's result, which is usually a scalar.
    """

    def __init__(self, metric: Any, name: str | None = None, dtype: Any = None) -> None:
        inner = _accuracy if metric in ("accuracy", "acc") else keras.metrics.get(metric)
        if not callable(inner):
            raise TypeError(f"`metric` must be a Keras metric. Received: metric={metric!r}")
        if not isinstance(inner, keras.metrics.Metric):
            own_name = inner.name if isinstance(inner, keras.losses.Loss) else inner.__name__
            inner = keras.metrics.MeanMetricWrapper(inner, name=own_name, dtype=dtype)
        super().__init__(
            name=name or (metric if isinstance(metric, str) else inner.name), dtype=dtype
        )
        self.metric = inner
        if direction := "up" if metric in ("accuracy", "acc") else metric_direction(inner):
            set_metric_direction(self, direction)
        self._metric_name = metric if isinstance(metric, str) else None

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        given = y_true, y_pred, sample_weight
        y_true, y_pred, weights = align(*given)
        ignored = getattr(self.metric, "ignore_class", None)
        if ignored is not None and isinstance(self.metric, keras.metrics.Mean):
            weights = _without_class(ignored, y_true, weights, self.dtype)
        with warning_of_doubtful_ops(self.metric, *given):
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


def _without_class(label: int, y_true: tf.Tensor, weights: Any, dtype: str) -> tf.Tensor:
    """Weights of 0 for its steps. Keras's means would count each as a step with no error."""
    counts = tf.reshape(tf.not_equal(tf.cast(y_true, tf.float64), label), [-1])
    weights = 1 if weights is None else tf.reshape(weights, [-1])
    return tf.where(counts, tf.cast(weights, dtype), 0)


def _accuracy(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    if y_pred.shape[-1] == 1:
        return keras.metrics.binary_accuracy(y_true, y_pred)
    if y_true.shape.rank < y_pred.shape.rank or y_true.shape[-1] == 1:
        return keras.metrics.sparse_categorical_accuracy(y_true, y_pred)
    return keras.metrics.categorical_accuracy(y_true, y_pred)
