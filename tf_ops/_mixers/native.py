"""The native ops and their gradients. Higher derivatives use the portable forms."""

import functools
import re
from typing import Any

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._mixers import portable_convolution, portable_recurrences
from tf_ops._mixers.head_flags import Operands
from tf_ops._scans.calls import as_list
from tf_ops._scans.gradients import Gradients, differentiate, gradient_of
from tf_ops._tensorflow import private
from tf_ops._tensorflow.graphs import in_this_graph
from tf_ops._tensorflow.library import SPECS, given_operands, raw_ops

PORTABLE_FORMS = {
    "MatrixRecurrence": portable_recurrences.matrix_recurrence,
    "DeltaRule": portable_recurrences.delta_rule,
    "SelectiveScan": portable_recurrences.selective_scan,
    "CausalConv": portable_convolution.causal_conv,
}


def run(op: str, segments: Segments, operands: Operands) -> Any:
    given: dict[str, Any] = operands | segments._asdict()
    del given["axis"]
    for operand in SPECS[f"KerasScan>{op}"]["operands"]:
        if operand["count"]:
            given[operand["name"]] = as_list(given.get(operand["name"]))
    return getattr(raw_ops, "keras_scan" + re.sub("([A-Z])", r"_\1", op).lower())(**given)


def _inputs_of(op: tf.Operation) -> tuple[Segments, Operands]:
    names = [operand["name"] for operand in given_operands(op)]
    inputs = dict(zip(names, op.inputs, strict=True))
    reverse, padded = (bool(op.get_attr(name)) for name in ("reverse", "padded"))
    splits, ids = inputs.pop("row_splits"), inputs.pop("segment_ids", None)
    return Segments(0, reverse, splits, ids, padded), inputs


def _portable_gradient(name: str, segments: Segments, names: list[str], *sources: Any) -> Gradients:
    """`sources` are the operands of those names, and then dy and d_final_state."""

    def forward(*operands: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return PORTABLE_FORMS[name](segments, dict(zip(names, operands, strict=True)))

    return differentiate(forward, sources[:-2], sources[-2:])


def _gradient(name: str, op: tf.Operation, dy: tf.Tensor, d_final: tf.Tensor) -> Gradients:
    segments, operands = _inputs_of(op)
    sources = [*operands.values(), dy, d_final]
    if private.tangents_of(sources) or (tf.executing_eagerly() and private.is_taped(sources)):
        return _portable_gradient(name, in_this_graph(segments), list(operands), *sources)
    results = run(f"{name}Grad", segments, operands | {"dy": dy, "d_final_state": d_final})
    return list(tf.nest.flatten(results))


def _second_gradient(name: str, op: tf.Operation, *cotangents: tf.Tensor) -> Gradients:
    segments, operands = _inputs_of(op)
    gradient = functools.partial(
        _portable_gradient, name, in_this_graph(segments), [*operands][:-2]
    )
    return differentiate(gradient, list(operands.values()), list(cotangents))


for _name in PORTABLE_FORMS:
    gradient_of(_name)(functools.partial(_gradient, _name))
    gradient_of(f"{_name}Grad")(functools.partial(_second_gradient, _name))
