"""The native ops' gradients: fused kernels first, and formulas of native ops after that."""

import functools

import tensorflow as tf

from _keras_scan.combiners import COMBINERS
from _keras_scan.scans import scans_through
from tf_ops._dispatch.apply import apply_kernel
from tf_ops._dispatch.gradients import Call, Gradients, differentiate, gradient_of
from tf_ops._scans import adjoints
from tf_ops._tensorflow.dtypes import widened

_KERNELS = scans_through(apply_kernel)


@gradient_of("Scan", "ScanV2", "IndexedScan")
def _scan(call: Call, dy: tf.Tensor, *_: tf.Tensor) -> Gradients:
    x, initial, y = call.operands["x"], call.operands.get("initial_state"), call.results[0]
    combiner, exclusive = COMBINERS[call.attributes["combiner"]], call.attributes["exclusive"]
    if x.dtype.is_integer:
        return []
    if adjoints.GRADIENTS[combiner.name] is None:  # A graph then keeps neither x nor y alive.
        if initial is None:
            return [_KERNELS.scan(combiner.name, dy, call.segments.reversed(), exclusive)]
        x = y = dy
    has_wider_state = initial is not None and initial.dtype != x.dtype
    if combiner.needs_float32_for_gradient(x.dtype.name, has_wider_state):
        x, dy, initial = _widened(x, dy, initial)
        y = _KERNELS.scan(combiner.name, x, call.segments, exclusive, initial)
    dx, d_initial = apply_kernel(
        "ScanGradV2", call.segments, x=x, y=y, dy=dy, initial_state=initial, **call.attributes
    )
    return _in_operand_types(call, [dx, *d_initial])


@gradient_of("ScanGrad", "ScanGradV2")
def _scan_grad(call: Call, *cotangents: tf.Tensor) -> Gradients:
    combiner, exclusive = COMBINERS[call.attributes["combiner"]], call.attributes["exclusive"]
    formula = functools.partial(adjoints.scan, _KERNELS, combiner, call.segments, exclusive)
    return differentiate(formula, list(call.operands.values()), list(cotangents))


@gradient_of("LinearRecurrence", "LinearRecurrenceV2")
def _recurrence(call: Call, dh: tf.Tensor) -> Gradients:
    a, b, initial = map(call.operands.get, ("a", "b", "initial_state"))
    h = call.results[0]
    if h.dtype == tf.float16:  # It may have left the type's range.
        a, b, dh, initial = _widened(a, b, dh, initial)
        h = _KERNELS.recurrence(a, b, initial, call.segments)
    da, db, d_initial = apply_kernel(
        "LinearRecurrenceGradV2", call.segments, a=a, h=h, dh=dh, initial_state=initial
    )
    return _in_operand_types(call, [da, db, *d_initial])


@gradient_of("LinearRecurrenceGrad", "LinearRecurrenceGradV2")
def _recurrence_grad(call: Call, *cotangents: tf.Tensor) -> Gradients:
    formula = functools.partial(adjoints.recurrence, _KERNELS, call.segments)
    return differentiate(formula, list(call.operands.values()), list(cotangents))


def _widened(*tensors: tf.Tensor | None) -> list[tf.Tensor]:
    return [None if x is None else widened(x) for x in tensors]


def _in_operand_types(call: Call, gradients: list[tf.Tensor]) -> Gradients:
    pairs = zip(call.operands.values(), gradients, strict=True)
    return [d if d.dtype == x.dtype else tf.cast(d, x.dtype) for x, d in pairs]
