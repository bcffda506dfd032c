"""The native ops' gradients. Higher derivatives and forward mode use the portable forms."""

import tensorflow as tf

from tf_ops._dispatch.apply import apply_kernel
from tf_ops._dispatch.gradients import (
    Call,
    Gradients,
    differentiate,
    gradient_of,
    needs_portable_gradient,
    portable_gradient,
)
from tf_ops._tensorflow.graphs import in_this_graph

_OPS = ("MatrixRecurrence", "DeltaRule", "SelectiveScan", "CausalConv")


@gradient_of(*_OPS)
def _gradient(call: Call, dy: tf.Tensor, d_final: tf.Tensor) -> Gradients:
    op, operands, segments, *_ = call
    if needs_portable_gradient(sources := [*operands.values(), dy, d_final]):
        return portable_gradient(op, list(operands), segments=in_this_graph(segments))(*sources)
    results = apply_kernel(f"{op}Grad", segments, **operands, dy=dy, d_final_state=d_final)
    return list(tf.nest.flatten(results))


@gradient_of(*(f"{op}Grad" for op in _OPS))
def _second_gradient(call: Call, *cotangents: tf.Tensor) -> Gradients:
    op, names = call.op.removesuffix("Grad"), list(call.operands)[:-2]
    gradient = portable_gradient(op, names, segments=in_this_graph(call.segments))
    return differentiate(gradient, list(call.operands.values()), list(cotangents))
