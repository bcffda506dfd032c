"""The native ops' gradients. Only the first has a kernel."""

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


def _by_portable_form(call: Call, logits: tf.Tensor, d: tf.Tensor) -> Gradients:
    others = in_this_graph({"labels": call.operands["labels"], "segments": call.segments})
    return portable_gradient("CtcLoss", ["logits"], **others, **call.attributes)(logits, d)


@gradient_of("CtcLoss")
def _of_loss(call: Call, d: tf.Tensor) -> Gradients:
    if needs_portable_gradient(sources := [call.operands["logits"], d]):
        return _by_portable_form(call, *sources)
    given = call.operands | call.attributes
    return [apply_kernel("CtcLossGrad", call.segments, **given, d_loss=d)]


@gradient_of("CtcLossGrad")
def _of_its_gradient(call: Call, cotangent: tf.Tensor) -> Gradients:
    sources = [call.operands["logits"], call.operands["d_loss"]]
    return differentiate(lambda *given: _by_portable_form(call, *given), sources, [cotangent])


tf.no_gradient("KerasScan>CtcAlign")
