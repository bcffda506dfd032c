"""The mixers' gate: its call, its portable form and its gradients."""

import functools
from typing import Any

import tensorflow as tf

from _keras_scan.gate import formula
from tf_ops._dispatch.apply import apply, apply_kernel, register
from tf_ops._dispatch.gradients import (
    Call,
    Gradients,
    differentiate,
    gradient_of,
    needs_portable_gradient,
    portable_gradient,
)
from tf_ops._mixers import arrays
from tf_ops._tensorflow.private import is_tracing_for_xla

_portable = functools.partial(formula, arrays)


def gate(**arguments: Any) -> tf.Tensor:
    """XLA gets the formula, which it can fuse with the ops around it."""
    return _portable(**arguments) if is_tracing_for_xla() else apply("Gate", **arguments)


@gradient_of("Gate")
def _gradient(call: Call, dy: tf.Tensor) -> Gradients:
    if needs_portable_gradient(sources := [*call.operands.values(), dy]):
        return portable_gradient("Gate", list(call.operands), **call.attributes)(*sources)
    return list(
        tf.nest.flatten(apply_kernel("GateGrad", **call.operands, dy=dy, **call.attributes))
    )


@gradient_of("GateGrad")
def _second_gradient(call: Call, *cotangents: tf.Tensor) -> Gradients:
    gradient = portable_gradient("Gate", list(call.operands)[:-1], **call.attributes)
    return differentiate(  # The kernel gives `floor` no gradient.
        lambda *sources: gradient(*sources)[: len(cotangents)],
        list(call.operands.values()),
        list(cotangents),
    )


register("Gate", _portable, has_forward_mode=False)
