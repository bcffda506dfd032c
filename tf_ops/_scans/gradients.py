"""Registers the native ops' gradients: fused kernels first, formulas of native ops after that."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._scans import adjoints, calls
from tf_ops._scans.combiner import Combiner
from tf_ops._scans.combiners import COMBINERS
from tf_ops._tensorflow.dtypes import widened
from tf_ops._tensorflow.library import raw_ops
from tf_ops._tensorflow.private import tape_in_gradient

Gradients = list[tf.Tensor | None]


def gradient_of(*names: str) -> Callable[[Callable[..., Gradients]], None]:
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

        for name in names:
            tf.RegisterGradient(f"KerasScan>{name}")(adapted)

    return register


def _split_inputs(op: tf.Operation) -> tuple[list[tf.Tensor], Segments]:
    """An op's inputs that hold data, and its segments."""
    inputs = list(op.inputs)
    row_splits = inputs.pop() if op.get_attr("num_row_splits") else None
    segment_ids = inputs.pop() if op.get_attr("num_segment_ids") else None
    return inputs, Segments(
        op.get_attr("axis"), bool(op.get_attr("reverse")), row_splits, segment_ids
    )


def _scan_attributes(op: tf.Operation) -> tuple[Combiner, bool]:
    return COMBINERS[tf.compat.as_str(op.get_attr("combiner"))], bool(op.get_attr("exclusive"))


def _in_types_of(inputs: list[tf.Tensor], gradients: list[tf.Tensor]) -> Gradients:
    pairs = zip(inputs, gradients, strict=True)
    return [d if d.dtype == x.dtype else tf.cast(d, x.dtype) for x, d in pairs]


def differentiate(
    formula: Callable[..., Any], inputs: Sequence[tf.Tensor], cotangents: Any
) -> Gradients:
    """The gradients for a formula's inputs, from within a gradient function."""
    inputs = [tf.identity(tensor) for tensor in inputs]  # One tensor may be two of the inputs.
    with tape_in_gradient(inputs) as tape:
        outputs = formula(*inputs)
    return list(tape.gradient(outputs, inputs, cotangents))


@gradient_of("Scan", "ScanV2", "IndexedScan")
def _scan(op: tf.Operation, dy: tf.Tensor, *_: tf.Tensor) -> Gradients:
    inputs, segments = _split_inputs(op)
    (x, *initial), y = inputs, op.outputs[0]
    combiner, exclusive = _scan_attributes(op)
    if x.dtype.is_integer:
        return []
    if combiner.gradient is None:  # Needs neither x nor y, so a graph keeps neither alive.
        if not initial:
            return [calls.scan(combiner.name, dy, segments.reversed(), exclusive)]
        x = y = dy
    # A 16-bit y will not do if it may have left the type's range, or may be a state that it rounds.
    has_wider_state = any(state.dtype != x.dtype for state in initial)
    if (combiner.needs_range and x.dtype == tf.float16) or (combiner.picks and has_wider_state):
        x, dy, *initial = map(widened, [x, dy, *initial])
        y = calls.scan(combiner.name, x, segments, exclusive, *initial)
    options = {
        "combiner": combiner.name,
        "exclusive": exclusive,
        **calls.segments_arguments(segments),
    }
    dx, d_initial = raw_ops.keras_scan_scan_grad_v2(x, y, dy, initial, **options)
    return _in_types_of(inputs, [dx, *d_initial])


@gradient_of("ScanGrad", "ScanGradV2")
def _scan_grad(op: tf.Operation, *cotangents: tf.Tensor) -> Gradients:
    inputs, segments = _split_inputs(op)
    combiner, exclusive = _scan_attributes(op)
    formula = functools.partial(adjoints.scan, calls, combiner, segments, exclusive)
    return differentiate(formula, inputs, list(cotangents))


@gradient_of("LinearRecurrence", "LinearRecurrenceV2")
def _recurrence(op: tf.Operation, dh: tf.Tensor) -> Gradients:
    inputs, segments = _split_inputs(op)
    (a, b, *initial), h = inputs, op.outputs[0]
    if b.dtype == tf.float16:  # Its h may have left the type's range.
        a, dh, *initial = map(widened, [a, dh, *initial])
        h = calls.recurrence(a, widened(b), initial[0] if initial else None, segments)
    da, db, d_initial = raw_ops.keras_scan_linear_recurrence_grad_v2(
        a, h, dh, initial, **calls.segments_arguments(segments)
    )
    return _in_types_of(inputs, [da, db, *d_initial])


@gradient_of("LinearRecurrenceGrad", "LinearRecurrenceGradV2")
def _recurrence_grad(op: tf.Operation, *cotangents: tf.Tensor) -> Gradients:
    inputs, segments = _split_inputs(op)
    formula = functools.partial(adjoints.recurrence, calls, segments)
    return differentiate(formula, inputs, list(cotangents))
