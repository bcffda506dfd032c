"""A weight for each step, by its label."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf


def parse_class_weight(class_weight: Any) -> dict[int, float] | None:
    if class_weight is None:
        return None
    is_list = isinstance(class_weight, list | tuple | np.ndarray)
    given = dict(enumerate(class_weight)) if is_list else class_weight
    is_valid = isinstance(given, Mapping) and all(
        str(label).isdecimal() and isinstance(weight, numbers.Real) and math.isfinite(weight)
        for label, weight in given.items()  # A saved config has the labels as strings.
    )
    if not is_valid:
        raise ValueError(
            "`class_weight` must map classes, as integers from 0, to finite weights. "
            f"Received: class_weight={class_weight!r}"
        )
    return {int(label): float(weight) for label, weight in given.items()}


def weights_of(class_weight: dict[int, float], y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """Labels may be integers, one-hot or binary. A class that is not listed weighs 1."""
    if y_true.shape.rank == y_pred.shape.rank and y_true.shape[-1] == 1:
        y_true = y_true[..., 0]
    elif y_true.shape.rank == y_pred.shape.rank:
        y_true = tf.argmax(tf.cast(y_true, tf.float32), -1)
    labels = tf.cast(tf.round(y_true) if y_true.dtype.is_floating else y_true, tf.int64)
    other = max(class_weight, default=-1) + 1
    table = tf.constant([class_weight.get(label, 1) for label in range(other + 1)], tf.float64)
    return tf.gather(table, tf.where((labels >= 0) & (labels < other), labels, other))
