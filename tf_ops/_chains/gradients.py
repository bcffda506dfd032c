"""The native ops' gradients. Only the log partition's first has a kernel."""

import tensorflow as tf

from tf_ops._chains.portable import Chain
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

_OPERANDS = Chain._fields[:4]


def _by_portable_form(op: str, call: Call, *sources: tf.Tensor) -> Gradients:
    return portable_gradient(op, _OPERANDS, segments=in_this_graph(call.segments))(*sources)


@gradient_of("ChainPartition")
def _of_partition(call: Call, d: tf.Tensor, _: tf.Tensor) -> Gradients:
    if needs_portable_gradient(sources := [*call.operands.values(), d]):
        return _by_portable_form(call.op, call, *sources)
    kept = call.operands | {"arrivals": call.results[1]}
    return list(apply_kernel("ChainPartitionGrad", call.segments, **kept, d_log_partition=d))


@gradient_of("ChainPartitionGrad")
def _of_its_gradient(call: Call, *cotangents: tf.Tensor) -> Gradients:
    *operands, _arrivals, d = call.operands.values()
    *gradients, of_d = differentiate(
        lambda *sources: _by_portable_form("ChainPartition", call, *sources),
        [*operands, d],
        list(cotangents),
    )
    return [*gradients, None, of_d]


@gradient_of("ChainMarginals")
def _of_marginals(call: Call, d: tf.Tensor) -> Gradients:
    return _by_portable_form(call.op, call, *call.operands.values(), d)


@gradient_of("Viterbi")
def _of_best_score(call: Call, _: tf.Tensor, d: tf.Tensor) -> Gradients:
    segments, tags = in_this_graph((call.segments, tf.cast(call.results[0], tf.int64)))
    return differentiate(
        lambda *operands: Chain._make([*operands, segments]).score_of(tags),
        list(call.operands.values()),
        d,
    )
