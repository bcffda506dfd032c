"""The CUDA handler as differentiable JAX functions. Scans run along axis 1."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# In the order of the enums Op and CombinerKind in cc/core.
OPS = ["Scan", "ScanGrad", "Recurrence", "RecurrenceGrad", "Select", "SelectGrad"]
COMBINERS = ["sum", "prod", "max", "min", "logsumexp"]

_libraries: list[ctypes.CDLL] = []


def register(library: Path, emulate: bool) -> None:
    handlers = ctypes.CDLL(str(library))
    _libraries.append(handlers)
    symbols = {"keras_scan": "CountedHandler"} | ({} if emulate else {"cub_sum": "CubSumHandler"})
    for target, symbol in symbols.items():
        capsule = jax.ffi.pycapsule(getattr(handlers, symbol))
        jax.ffi.register_ffi_target(target, capsule, platform="cpu" if emulate else "CUDA")


def library_path() -> str:
    return _libraries[-1]._name


def handler_calls() -> int:
    return int(_libraries[-1].HandlerCalls())


def call(
    op: str,
    results: list[Any],
    *operands: Any,
    combiner: str = "sum",
    exclusive: bool = False,
    reverse: bool = False,
    initial_states: int = 0,
    **borders: Any,
) -> list[Any]:
    """Runs one op, for results that have the shapes and types of `results`."""
    # More than any call needs. The handler refuses a workspace that is too small.
    size = operands[0].size
    workspace = size * operands[0].dtype.itemsize + 2**16
    workspace += 16 * size if (op, combiner) == ("ScanGrad", "logsumexp") else 0
    specs = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    outputs = jax.ffi.ffi_call("keras_scan", [*specs, jax.ShapeDtypeStruct([workspace], np.uint8)])(
        *operands,
        *borders.values(),
        op=np.int32(OPS.index(op)),
        combiner=np.int32(COMBINERS.index(combiner)),
        axis=np.int64(1),
        exclusive=exclusive,
        reverse=reverse,
        min_channels=np.int64(0),
        initial_states=np.int32(initial_states),
        row_splits=np.int32("row_splits" in borders),
        segment_ids=np.int32("segment_ids" in borders),
        live_lengths=np.int32(0),
    )
    return list(outputs[:-1])


def scan(combiner: str, x: Any, **options: Any) -> Any:
    run: Any = functools.partial(call, combiner=combiner, **options)
    forward = jax.custom_vjp(lambda x: run("Scan", [x], x)[0])
    forward.defvjp(
        lambda x: ((y := forward(x)), (x, y)),
        lambda saved, dy: tuple(run("ScanGrad", [dy], *saved, dy)),
    )
    return forward(x)


def recurrence(a: Any, b: Any, *initial: Any, **options: Any) -> Any:
    run: Any = functools.partial(call, initial_states=len(initial), **options)
    forward = jax.custom_vjp(lambda *inputs: run("Recurrence", [b], *inputs)[0])
    forward.defvjp(
        lambda a, b, *initial: ((h := forward(a, b, *initial)), (a, h, initial)),
        lambda saved, dh: tuple(
            run("RecurrenceGrad", [dh, dh, *saved[2]], *saved[:2], dh, *saved[2])
        ),
    )
    return forward(a, b, *initial)


def select(x: Any, indices: Any) -> Any:
    y = jax.ShapeDtypeStruct((x.shape[0], len(indices), *x.shape[2:]), x.dtype)
    return call("Select", [y], x, indices)[0]


def select_gradient(dy: Any, indices: Any, channels: int) -> Any:
    dx = jax.ShapeDtypeStruct((dy.shape[0], channels, *dy.shape[2:]), dy.dtype)
    return call("SelectGrad", [dx], dy, indices, jnp.zeros((channels, 0), dy.dtype))[0]


def _stock_recurrence(a: Any, b: Any) -> Any:
    return jax.lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b), axis=1)[
        1
    ]


# The same scans from JAX's own ops.
STOCK: dict[str, Callable[..., Any]] = {
    "sum": lambda x: jax.lax.cumsum(x, 1),
    "prod": lambda x: jax.lax.cumprod(x, 1),
    "max": lambda x: jax.lax.cummax(x, 1),
    "logsumexp": lambda x: jax.lax.cumlogsumexp(x, 1),
    "recurrence": _stock_recurrence,
}


def cub_sum(x: Any) -> Any:
    specs = [jax.ShapeDtypeStruct(x.shape, x.dtype), jax.ShapeDtypeStruct([2**24], np.uint8)]
    return jax.ffi.ffi_call("cub_sum", specs)(x)[0]
