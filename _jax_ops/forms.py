"""Chooses between chunks and the step kernel, for the recurrences that have heads."""

import functools
from typing import Any

import jax

from _jax_ops import arrays
from _jax_ops.gradients import apply
from _keras_scan.chunks import recurrences
from _keras_scan.chunks.form import FOR_A_GPU, Form
from _keras_scan.heads import Heads
from _keras_scan.scans import scans_through
from _keras_scan.segments import Segments


def is_on_gpu() -> bool:
    return bool(jax.default_backend() != "cpu")


def recur(
    heads: Heads, segments: Segments, returns_state: bool = True, product_type: str | None = None
) -> tuple[Any, Any]:
    """The outputs and the final states. `product_type` is for the chunks."""
    # Keras infers shapes with symbolic sizes, from which no layout follows.
    is_symbolic = jax.export.is_symbolic_dim(heads.v.shape[0])
    if heads.fit_chunks and is_on_gpu() and not segments.is_one_step and not is_symbolic:
        return in_chunks(heads, segments, returns_state, product_type)
    return by_steps(heads, segments)


def by_steps(heads: Heads, segments: Segments) -> tuple[Any, Any]:
    y, state = apply(heads.op, segments, **heads.operands(arrays, segments.row_splits))
    return y, state


def in_chunks(
    heads: Heads, segments: Segments, returns_state: bool = True, product_type: str | None = None
) -> tuple[Any, Any]:
    rows = {"row_splits": segments.row_splits, "segment_ids": segments.segment_ids}
    options = segments._replace(row_splits=None, segment_ids=None)
    y, state = _in_chunks(heads, rows, options, returns_state, product_type)
    return y, state


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _in_chunks(
    heads: Heads, rows: Any, options: Segments, returns_state: bool, product_type: str | None
) -> Any:
    """Compiled as one, so that an eager call is not hundreds of small programs."""
    dtype, recurrence = product_type or heads.v.dtype.name, scans_through(apply).recurrence
    form = Form(arrays, dtype, FOR_A_GPU[heads.op], recurrence)
    return recurrences.run(form, heads, options._replace(**rows), returns_state)
