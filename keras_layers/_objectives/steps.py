"""Steps: the one flat batch that a loss or metric gets."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from keras_layers._backend import backend
from keras_layers._keras.private import wrapped_function
from keras_layers._sequences.values import Tensor, Values, is_ragged

SAME_ROWS = (
    "Targets and per-step weights must have the same rows as the predictions, with one entry for "
    "each real step."
)
WEIGHTS_FIT = "`sample_weight` must have one entry per row or per step."

_TESTED = ("keras.", "keras_layers.")  # Packages whose every loss and metric a test runs under XLA.


class Steps(NamedTuple):
    """With one entry for each step.

    Attributes:
        is_real: None if all are. The others are copies of a real one, which keep the size static.
        guard: The context in which to call the loss or metric.
    """

    y_true: Any
    y_pred: Any
    weights: Any
    is_real: Tensor | None = None
    guard: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext


def check_ranks(y_true: Values, y_pred: Values) -> None:
    if min(len(y_true.shape), len(y_pred.shape)) < 2:
        raise ValueError(
            "Targets and predictions must have shape (batch, time, ...). For one target per row, "
            "use Keras's loss or metric without a wrapper. "
            f"Received: shapes {y_true.shape} and {y_pred.shape}"
        )


def with_a_last_axis(y_true: Tensor, y_pred: Tensor, weights: Any) -> Steps:
    """Keras's losses reduce that axis, so it must not be the steps."""
    if len(y_pred.shape) == 1:
        y_pred = backend.keeping_logits(lambda y: y[:, None], y_pred)
    if len(y_true.shape) == 1 and tuple(y_pred.shape[1:]) == (1,):
        y_true = y_true[:, None]
    return Steps(y_true, y_pred, weights)


def is_per_row(weights: Values) -> bool:
    return not is_ragged(weights) and all(size == 1 for size in weights.shape[1:])


def is_stock(objective: Any) -> bool:
    return str(getattr(wrapped_function(objective), "__module__", "")).startswith(_TESTED)
