"""What XLA changes for an objective, whose batch has as many steps as the data says."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from keras_layers._keras.private import get_keras_mask, keeping_logits, wrapped_function
from keras_layers._sequences.masks import covers
from keras_layers._sequences.real_steps import RealSteps
from tf_ops._for_layers import (
    Values,
    doubtful_operations,
    is_tracing_for_xla,
    recording_operations,
    take,
)

_TESTED = ("keras.", "keras_layers.")  # Packages whose every loss and metric a test runs under XLA.


def take_steps(values: Values, indices: tf.Tensor) -> Values:
    """XLA can pad the indices of a stock gather, and not those of our kernel."""
    return (tf.gather if is_tracing_for_xla() else take)(values, indices)


class ObjectiveSteps(RealSteps):
    """Steps that can be packed under XLA too. Layers refuse that: any op might follow them."""

    def take_real(self, slots: Values) -> Values:
        return slots if self.is_real is None else take_steps(slots, self.real_slots)


def nan_unless(conditions: list[tf.Tensor], y_pred: tf.Tensor) -> tf.Tensor:
    """XLA drops assertions, so rows that do not match must show in the result."""
    if not (conditions and is_tracing_for_xla() and y_pred.dtype.is_floating):
        return y_pred
    fits = functools.reduce(tf.logical_and, conditions)
    return keeping_logits(lambda y: tf.where(fits, y, float("nan")), y_pred)


@contextlib.contextmanager
def warning_of_doubtful_ops(objective: Any, *given: Any) -> Iterator[None]:
    """Around a call of a loss or metric on the real steps of the `given` tensors."""
    is_stock = str(getattr(wrapped_function(objective), "__module__", "")).startswith(_TESTED)
    if is_stock or not (is_tracing_for_xla() and any(map(_has_uneven_rows, given))):
        yield
        return
    with recording_operations() as operations:
        yield
    if names := sorted({op.type for op in doubtful_operations(operations)}):
        warnings.warn(
            f"Under XLA, {objective!r} may give wrong values or gradients: it applies "
            f"{', '.join(names)} to a batch of real steps whose size varies, which XLA is not "
            "known to get right. Use jit_compile=False.",
            RuntimeWarning,
            stacklevel=4,
        )


def _has_uneven_rows(y: Any) -> bool:
    return isinstance(y, tf.RaggedTensor) or covers(get_keras_mask(y), 1)
