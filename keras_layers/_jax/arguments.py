"""Turns states, gates and ids into arrays that the ops take, or says what is wrong."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from keras import ops

from _keras_scan.dtypes import is_complex, is_integer, wide_type
from keras_layers._jax.refusals import refuse_ragged


def as_tensor(value: Any) -> Any:
    refuse_ragged(value)
    return ops.convert_to_tensor(value)


def as_segment_ids(segment_ids: Any, x: Any, axis: int) -> Any:
    if segment_ids is None:
        return None
    ids, wanted = as_tensor(segment_ids), x.shape[: axis + 1]
    if ids.size != 0 and not is_integer(ids.dtype.name):
        raise TypeError(f"`segment_ids` must be integers. Received: dtype={ids.dtype}")
    if ids.shape not in (wanted, wanted[-1:]):
        raise ValueError(
            f"`segment_ids` must have the input's shape up to and including `axis`, {wanted} or be "
            f"one vector along that axis. Received: segment_ids.shape={ids.shape}, for input of "
            f"shape {x.shape}"
        )
    if ids.dtype.itemsize > jnp.result_type(int).itemsize:
        ids = _ranks(ids)
    return jnp.broadcast_to(ids.astype(int), wanted)


def as_state(state: Any, x: Any, name: str, axis: int) -> Any:
    state = _as_coefficient(state, x.dtype.name, "initial_state")
    if state.shape != (wanted := (*x.shape[:axis], *x.shape[axis + 1 :])):
        raise ValueError(
            f"`initial_state` must have the shape of `{name}` without `axis`, {wanted}. "
            f"Received: initial_state.shape={state.shape}"
        )
    return state


def as_gates(a: Any, b: Any) -> Any:
    a = _as_coefficient(a, b.dtype.name, "a")
    pairs = zip(reversed(a.shape), reversed(b.shape), strict=False)
    if a.ndim > b.ndim or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(
            f"`a` must broadcast to `b`, of shape {b.shape}. Received: a.shape={a.shape}"
        )
    return jnp.expand_dims(a, range(b.ndim - a.ndim))


def _ranks(ids: Any) -> Any:
    """Small numbers that are equal where the ids of a line are."""
    places = jax.lax.broadcasted_iota(int, ids.shape, ids.ndim - 1)
    ascending, order = jax.lax.sort((ids, places))
    ranks = jnp.cumsum(jax.lax.ne(ascending, jnp.roll(ascending, 1, -1)), -1)
    return jax.lax.sort((order, ranks))[1]


def _as_coefficient(value: Any, dtype: str, name: str) -> Any:
    """For data of `dtype`: of that type, or float32 if it would lose bits."""
    value = as_tensor(value)
    own = value.dtype.name
    if is_integer(dtype) and not _fits(value, dtype):
        raise TypeError(
            f"`{name}` must hold integers that fit the data's type, {dtype}. Cast it, or cast the "
            f"data to a wider type. Received: dtype={own}"
        )
    if is_complex(own) and not is_complex(dtype):
        raise TypeError(
            f"`{name}` must hold real numbers when the data is {dtype}. For a complex result, cast "
            f"the data. Received: dtype={own}"
        )
    return value if own == dtype else value.astype(wide_type(dtype))


def _fits(value: Any, dtype: str) -> bool:
    if np.can_cast(value.dtype, dtype):
        return True
    is_known = is_integer(value.dtype.name) and not isinstance(value, jax.core.Tracer)
    return is_known and bool(np.array_equal(np.asarray(value).astype(dtype), value))
