"""Cheaper gradients for the arithmetic of a step that broadcasts nothing along its batch.

With a batch of unknown size, TensorFlow must assume that any operand may be broadcast along it, so
a loop stores every operand's shape at every step. That is a third of a small cell's ops.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._tensorflow.private import overriding_gradients, registered_gradient

# Each operand's gradient in the shape of the result, given the operands and the result's gradient.
_Partials = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
_PARTIALS: dict[str, _Partials] = {
    "AddV2": lambda x, y, g: (g, g),
    "Sub": lambda x, y, g: (g, -g),
    "Mul": lambda x, y, g: (g * y, g * x),
}


def without_batch_broadcasts() -> contextlib.AbstractContextManager[None]:
    """A context in which to trace such a step."""
    if tf.executing_eagerly():
        return contextlib.nullcontext()
    return overriding_gradients(dict.fromkeys(_PARTIALS, _gradient))


def _gradient(op: tf.Operation, g: Any) -> Any:
    shape = op.outputs[0].shape
    missing = [_missing_axes(operand.shape, shape) for operand in op.inputs]
    if None in missing or not g.dtype.is_floating:
        return registered_gradient(op.type)(op, g)
    x, y = op.inputs
    partials = _PARTIALS[op.type](x, y, tf.convert_to_tensor(g))
    return [
        tf.reduce_sum(d, axes) if axes else d for d, axes in zip(partials, missing, strict=True)
    ]


def _missing_axes(operand: tf.TensorShape, result: tf.TensorShape) -> list[int] | None:
    """The leading axes of `result` that `operand` lacks, or None if they may differ otherwise."""
    if operand.rank is None or not result[1:].is_fully_defined():
        return None
    count = result.rank - operand.rank
    return list(range(count)) if operand.as_list() == result[count:].as_list() else None
