"""What the benchmark times: each op on each layout, with the bytes that it must move."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from _jax_ops.kernels import apply_kernel
from _keras_scan.segments import Segments
from gpu_check import jax_ops


class Layout(NamedTuple):
    name: str
    shape: tuple[int, int, int]
    boundaries: dict[str, Any]


class Workload(NamedTuple):
    function: Callable[..., Any]
    inputs: list[Any]
    # Arrays that are only read at a few places, as indices are, do not count.
    moved_bytes: int


def size(emulate: bool) -> int:
    """The elements of a timed tensor: 256 MiB of float32."""
    return 2**14 if emulate else 2**26


def layouts(size: int) -> list[Layout]:
    """Tensors of about `size` elements, scanned on axis 1."""

    def lines(name: str, outer: int, inner: int) -> Layout:
        return Layout(name, (outer, max(size // outer // inner, 2), inner), {})

    def rows(name: str, inner: int, lengths: np.ndarray) -> Layout:
        steps, ends = size // inner, lengths.astype(int).cumsum()
        splits = jnp.asarray(np.concatenate([[0], ends[ends < steps], [steps]]))
        return Layout(name, (1, steps, inner), {"row_splits": splits})

    random = np.random.default_rng(0)
    return [
        lines("one line", 1, 1),
        lines("long lines", int(size**0.5), 1),
        lines("short lines", size // 64, 1),
        lines("3 channels", 64, 3),
        lines("4 channels", 64, 4),
        lines("75 channels", 16, 75),
        lines("256 channels", 16, 256),
        lines("512 channels", max(size // 2**16, 1), 512),
        rows("ragged, 1 channel", 1, random.lognormal(4.4, 2, size // 16)),
        rows("ragged, 16 channels", 16, random.lognormal(4.4, 2, size // 256)),
    ]


@functools.lru_cache(maxsize=1)
def _noise(size: int) -> Any:
    return jax.random.normal(jax.random.key(0), [size], "float32")


@functools.partial(jax.jit, static_argnums=(1, 2))
def _shaped(noise: Any, shape: tuple[int, ...], dtype: str) -> list[Any]:
    x = noise[: np.prod(shape)].reshape(shape)
    return [array.astype(dtype) for array in (x, 1 + x / 4096, jnp.flip(x, 1))]


def values(shape: tuple[int, ...], dtype: str = "float32") -> list[Any]:
    """Normal values, factors near 1, and other normal values."""
    return list(_shaped(_noise(2 ** int(np.ceil(np.log2(np.prod(shape))))), shape, dtype))


def scan(kind: str, layout: Layout, dtype: str = "float32", gradient: bool = False) -> Workload:
    x, factors, dy = values(layout.shape, dtype)
    if kind == "recurrence":
        op, attributes, inputs = "LinearRecurrence", {}, {"a": factors, "b": x}
    else:
        op, attributes, inputs = "Scan", {"combiner": kind}, {"x": factors if kind == "prod" else x}

    def run(op: str, operands: dict[str, Any]) -> list[Any]:
        return apply_kernel(f"{op}V2", Segments(axis=1), **operands, **attributes)

    forward, given = functools.partial(run, op), inputs | layout.boundaries
    if not gradient:
        return Workload(forward, [given], (len(inputs) + 1) * x.nbytes)
    (y,) = jax.jit(forward)(given)
    kept = {"a": factors, "h": y, "dh": dy} if kind == "recurrence" else inputs | {"y": y, "dy": dy}
    backward = functools.partial(run, f"{op}Grad")
    # A sum's gradient needs only dy, and logsumexp's does without y.
    read = {"sum": 1, "logsumexp": 2}.get(kind, 3)
    return Workload(backward, [kept | layout.boundaries], (read + len(inputs)) * x.nbytes)


def selection(shape: tuple[int, int, int], indices: np.ndarray, gradient: bool = False) -> Workload:
    x = values(shape)[0]
    y = jax.jit(jax_ops.select)(x, indices)
    if not gradient:
        # Memory is read 32 bytes at a time, so a narrow selection reads every channel.
        read = x.nbytes if shape[2] == 1 else y.nbytes
        return Workload(jax_ops.select, [x, jnp.asarray(indices)], read + y.nbytes)
    backward = functools.partial(jax_ops.select_gradient, channels=shape[1])
    return Workload(backward, [y, jnp.asarray(indices)], x.nbytes + y.nbytes)


def selections(size: int) -> dict[str, tuple[tuple[int, int, int], np.ndarray]]:
    kept, rows = np.array([1, 2, 3, 4, 6]), size // 64
    random = np.random.default_rng(0)
    return {
        "5 of 8 channels, last axis": ((size // 8, 8, 1), kept),
        "5 of 8 channels, axis 1": ((32, 8, size // 256), kept),
        "a permutation of rows": ((1, rows, 64), random.permutation(rows)),
    }
