"""The first-order linear recurrence."""

from typing import Any

import tensorflow as tf

from tf_ops import _ragged
from tf_ops._forms import choice
from tf_ops._forms.dtypes import NATIVE_FLOATS, wide_type, widened
from tf_ops._forms.primitives import Route
from tf_ops._functions.arguments import (
    Values,
    as_axis,
    as_flag,
    as_segment_ids,
    as_values,
    refuse_keras_tensors,
)
from tf_ops._tensorflow.graphs import name_scope
from tf_ops._tensorflow.private import without_autograph


@without_autograph
def linear_recurrence(
    a: Any,
    b: Any,
    axis: Any,
    reverse: bool = False,
    name: str | None = None,
    *,
    initial_state: Any = None,
    segment_ids: Any = None,
) -> Values:
    """Computes `h[t] = a[t] * h[t-1] + b[t]` along `axis`.

    Where a segment opens and no state enters, `h = b` and `a` is not read.

    >>> tf_ops.linear_recurrence(0.5, [1.0, 2.0, 3.0], axis=0, initial_state=8.0).numpy()
    array([5.  , 4.5 , 5.25], dtype=float32)

    Args:
        a: The gates, of any sign and size, which broadcast to `b`. With ragged `b`, they are ragged
            with the same rows, or broadcast to one step. Beside 16-bit `b`, float32 gates and
            Python floats are not rounded, and neither is such an `initial_state`.
        b: The inputs: floats, dense or ragged.
        axis: As in `cumsum`.
        reverse: Whether `h[t]` follows from `h[t+1]` instead.
        name: A name scope for the ops.
        initial_state: The state before the first step, in the shape of `b` without `axis`. It
            enters each ragged row; with `segment_ids`, only the first segment scanned.
        segment_ids: As in `cumsum`.

    Returns:
        `h`, with the shape and type of `b`.
    """
    reverse = as_flag(reverse, "reverse")
    remedy = "use the layer `keras_layers.LinearRecurrence`"
    refuse_keras_tensors("linear_recurrence", remedy, a, b, initial_state, segment_ids)
    with name_scope(name, "linear_recurrence"):
        b = as_values(b)
        if b.dtype not in NATIVE_FLOATS:
            raise TypeError(f"`b` must hold floats. Received: dtype={b.dtype.name}")
        axis = as_axis(axis, b.shape)
        segment_ids = as_segment_ids(segment_ids, b, axis)
        flat = _ragged.flatten(b, axis)
        route = Route(flat.axis, reverse, flat.row_splits, segment_ids)
        gates = broadcast_gates(as_coefficient(a, b.dtype, "a"), b, axis, flat.values)
        state = None
        if initial_state is not None:
            state = _initial_state(as_coefficient(initial_state, b.dtype, "initial_state"), b, axis)
        inputs = flat.values
        if gates.dtype != b.dtype or (state is not None and state.dtype != b.dtype):
            # The kernels take one type, and 16 bits would round a gate of 0.999 to 1.
            gates, inputs = widened(gates), widened(inputs)
            state = None if state is None else widened(state)
        h = choice.current().recurrence(gates, inputs, state, route)
        return flat.restore(h if h.dtype == b.dtype else tf.cast(h, b.dtype))


def as_coefficient(value: Any, dtype: tf.DType, name: str) -> Values:
    """A gate or state for inputs of `dtype`: of that type, or float32 if it would lose bits."""
    value = as_values(value, dtype_hint=wide_type(dtype))
    if not (value.dtype.is_floating or value.dtype.is_integer or value.dtype.is_bool):
        raise TypeError(f"`{name}` must hold real numbers. Received: dtype={value.dtype.name}")
    return value if value.dtype == dtype else tf.cast(value, wide_type(dtype))


def broadcast_gates(a: Values, b: Values, axis: int, flat_b: tf.Tensor) -> tf.Tensor:
    """`a` in the shape of `flat_b`. If it may repeat, it is widened for its gradient's sum."""
    misfit = f"`a` must broadcast to `b`, of shape {b.shape}. Received: a.shape={a.shape}"
    has_same_steps = False
    if isinstance(a, tf.RaggedTensor):
        if not isinstance(b, tf.RaggedTensor) or a.shape.rank != b.shape.rank:
            raise ValueError(misfit)
        depth = min(axis, b.ragged_rank)
        a, b = _ragged.with_ragged_rank(a, depth), _ragged.with_ragged_rank(b, depth)
        if depth > 0:
            a = _ragged.require_same_rows(a, b, "Ragged `a` must have the rows of `b`.").flat_values
            has_same_steps = True
    elif isinstance(b, tf.RaggedTensor) and axis > 0 and None not in (a.shape.rank, b.shape.rank):
        step_rank = flat_b.shape.rank - 1
        row_axes = a.shape[: max(a.shape.rank - step_rank, 0)]
        if a.shape.rank > b.shape.rank or any(size not in (1, None) for size in row_axes):
            raise ValueError(f"With ragged `b`, dense `a` must broadcast to one step. {misfit}")
        a = tf.squeeze(a, list(range(row_axes.rank))) if row_axes.rank else a

    if None not in (a.shape.rank, flat_b.shape.rank):
        pairs = zip(reversed(a.shape.as_list()), reversed(flat_b.shape.as_list()), strict=False)
        fits = all(size in (None, 1, wanted) or wanted is None for size, wanted in pairs)
        if a.shape.rank > flat_b.shape.rank or not fits:
            raise ValueError(misfit)
    unsure = slice(int(has_same_steps), None)
    if a.shape[unsure].is_fully_defined() and a.shape[unsure] == flat_b.shape[unsure]:
        return a
    return tf.broadcast_to(widened(a), tf.shape(flat_b))


def _initial_state(state: Values, b: Values, axis: int) -> tf.Tensor:
    """The state as the kernels take it: one step for each line or row."""
    if b.shape.rank is not None:
        wanted = b.shape[:axis] + b.shape[axis + 1 :]
        if not wanted.is_compatible_with(state.shape):
            raise ValueError(
                f"`initial_state` must have the shape of `b` without `axis`, {wanted}. "
                f"Received: initial_state.shape={state.shape}"
            )
    ragged_axes = max(min(axis - 1, b.ragged_rank), 0) if isinstance(b, tf.RaggedTensor) else 0
    state = _ragged.with_ragged_rank(state, ragged_axes)
    if ragged_axes == 0:
        return state
    rule = (
        f"`initial_state` must be ragged, with the rows of `b` on its first {ragged_axes + 1} axes."
    )
    if not isinstance(state, tf.RaggedTensor):
        raise ValueError(f"{rule} Received: a dense tensor of shape {state.shape}")
    rows = tf.RaggedTensor.from_nested_row_splits(
        state.flat_values, b.nested_row_splits[:ragged_axes], validate=False
    )
    return _ragged.require_same_rows(state, rows, rule).flat_values
