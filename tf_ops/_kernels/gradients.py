"""Registers the native ops' gradients: fused kernels first, formulas of native ops after that."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_ops._combiners import COMBINERS
from tf_ops._forms import adjoints
from tf_ops._forms.combiner import Combiner
from tf_ops._forms.dtypes import widened
from tf_ops._forms.primitives import Route
from tf_ops._kernels import calls
from tf_ops._kernels.library import raw_ops
from tf_ops._tensorflow.private import tape_in_gradient

Gradients = list[tf.Tensor | None]


def gradient_of(name: str) -> Callable[[Callable[..., Gradients]], None]:
    """Registers a gradient that takes dense cotangents and may omit the op's index inputs."""

    def register(gradient: Callable[..., Gradients]) -> None:
        def adapted(op: tf.Operation, *cotangents: Any) -> Gradients:
            dense = [
                tf.zeros_like(op.outputs[i])
                if cotangent is None
                else tf.convert_to_tensor(cotangent)
                for i, cotangent in enumerate(cotangents)
            ]
            gradients = gradient(op, *dense)
            return gradients + [None] * (len(op.inputs) - len(gradients))

        tf.RegisterGradient(f"KerasScan>{name}")(adapted)

    return register


def _split_inputs(op: tf.Operation) -> tuple[list[tf.Tensor], Route]:
    """An op's floating-point inputs, and its route."""
    inputs = list(op.inputs)
    row_splits = inputs.pop() if op.get_attr("num_row_splits") else None
    segment_ids = inputs.pop() if op.get_attr("num_segment_ids") else None
    return inputs, Route(op.get_attr("axis"), bool(op.get_attr("reverse")), row_splits, segment_ids)


def _scan_attributes(op: tf.Operation) -> tuple[Combiner, bool]:
    return COMBINERS[tf.compat.as_str(op.get_attr("combiner"))], bool(op.get_attr("exclusive"))


def _as_type(gradients: list[tf.Tensor], dtype: tf.DType) -> Gradients:
    return [d if d.dtype == dtype else tf.cast(d, dtype) for d in gradients]


def differentiate(
    formula: Callable[..., Any], inputs: Sequence[tf.Tensor], cotangents: Any
) -> Gradients:
    """The gradients for a formula's inputs, from within a gradient function."""
    inputs = [tf.identity(tensor) for tensor in inputs]  # One tensor may be two of the inputs.
    with tape_in_gradient(inputs) as tape:
        outputs = formula(*inputs)
    return list(tape.gradient(outputs, inputs, cotangents))


@gradient_of("Scan")
def _scan(op: tf.Operation, dy: tf.Tensor) -> Gradients:
    (x,), route = _split_inputs(op)
    combiner, exclusive = _scan_attributes(op)
    if not x.dtype.is_floating:
        return []
    if combiner.gradient is None:  # Needs neither x nor y, so a graph keeps neither alive.
        return [calls.scan(combiner.name, dy, route.reversed(), exclusive)]
    y, dtype = op.outputs[0], x.dtype
    if combiner.needs_range and dtype == tf.float16:
        x, dy = widened(x), widened(dy)
        y = calls.scan(combiner.name, x, route, exclusive)
    dx = raw_ops.keras_scan_scan_grad(
        x, y, dy, combiner=combiner.name, exclusive=exclusive, **calls.route_arguments(route)
    )
    return _as_type([dx], dtype)


@gradient_of("ScanGrad")
def _scan_grad(op: tf.Operation, cotangent: tf.Tensor) -> Gradients:
    inputs, route = _split_inputs(op)
    combiner, exclusive = _scan_attributes(op)
    formula = functools.partial(adjoints.scan, calls, combiner, route, exclusive)
    return differentiate(formula, inputs, cotangent)


@gradient_of("LinearRecurrence")
def _recurrence(op: tf.Operation, dh: tf.Tensor) -> Gradients:
    (a, b, *initial), route = _split_inputs(op)
    h = op.outputs[0]
    if b.dtype == tf.float16:  # Its h may have left the type's range.
        a, dh, *initial = map(widened, [a, dh, *initial])
        h = calls.recurrence(a, widened(b), initial[0] if initial else None, route)
    da, db, d_initial = raw_ops.keras_scan_linear_recurrence_grad(
        a, h, dh, initial, **calls.route_arguments(route)
    )
    return _as_type([da, db, *d_initial], b.dtype)


@gradient_of("LinearRecurrenceGrad")
def _recurrence_grad(op: tf.Operation, *cotangents: tf.Tensor) -> Gradients:
    inputs, route = _split_inputs(op)
    formula = functools.partial(adjoints.recurrence, calls, route)
    return differentiate(formula, inputs, list(cotangents))
