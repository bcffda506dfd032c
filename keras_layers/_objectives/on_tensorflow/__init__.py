"""The real steps of ragged or padded targets and predictions, on TensorFlow."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_layers._objectives.on_tensorflow.alignment import align, of_real_steps
from keras_layers._objectives.on_tensorflow.label_width import with_known_width
from keras_layers._objectives.on_tensorflow.under_xla import (
    at_a_fixed_size,
    padded_size,
    refusing_doubtful_ops,
)
from keras_layers._objectives.steps import Steps
from tf_ops._tensorflow.graphs import unrepeatable_ops

__all__ = ["as_returned", "call_on_trial", "of_real_steps", "over_real_steps"]


def as_returned(y_pred: Any) -> Any:
    """The predictions, with all that the model attached to them. Only JAX loses that."""
    return y_pred


def over_real_steps(
    objective: Any, run: Callable[[Steps], Any], may_pad: Callable[[Steps], bool], *given: Any
) -> Any:
    """`run(steps)`, for the given targets, predictions and weights.

    `may_pad` says whether `run` can be trusted with steps that are not real.
    """
    aligned = align(*given)
    slots = padded_size(given, aligned.y_pred)

    def of_known_width(y_true: tf.Tensor) -> Any:
        steps = aligned._replace(y_true=y_true)
        if slots is not None and may_pad(steps):
            return run(at_a_fixed_size(slots, steps))
        return run(steps._replace(guard=functools.partial(refusing_doubtful_ops, objective, slots)))

    return with_known_width(of_known_width, aligned.y_true, aligned.y_pred)


def call_on_trial(function: Callable[..., Any], *tensors: tf.Tensor) -> Any:
    """Raises rather than use up a random number, or change a variable."""
    traced = tf.function(lambda *ys: function(*ys), autograph=False)
    concrete = traced.get_concrete_function(*tensors)
    if unrepeatable_ops(concrete.graph):
        raise ValueError("A trial would have side effects.")
    return concrete(*tensors)
