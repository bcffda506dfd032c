"""A weight for each step, by its label."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from _keras_scan.dtypes import is_float
from keras_layers._backend import backend
from keras_layers._sequences.values import Tensor, dtype_of, keep_where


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


def weights_of(class_weight: dict[int, float], y_true: Tensor, y_pred: Tensor) -> Tensor:
    """Labels may be integers, one-hot or binary. A class that is not listed weighs 1."""
    if len(y_true.shape) == len(y_pred.shape) and y_true.shape[-1] == 1:
        y_true = y_true[..., 0]
    elif len(y_true.shape) == len(y_pred.shape):
        y_true = ops.argmax(ops.cast(y_true, "float32"), -1)
    labels = ops.cast(ops.round(y_true) if is_float(dtype_of(y_true)) else y_true, backend.INDEX)
    other = max(class_weight, default=-1) + 1
    table = np.array([class_weight.get(label, 1) for label in range(other + 1)], np.float64)
    is_listed = (labels >= 0) & (labels < other)
    return backend.gather(backend.as_tensor(table), keep_where(is_listed, labels, other))
