"""The CUDA handler as differentiable JAX functions. Scans run along axis 1."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from _keras_scan.capi import ArraySpec, Library

_libraries: list[Library] = []


def register(path: Path, emulate: bool) -> None:
    _libraries.append(Library(path))
    symbols = {"keras_scan": "CountedHandler"} | ({} if emulate else {"cub_sum": "CubSumHandler"})
    for target, symbol in symbols.items():
        capsule = jax.ffi.pycapsule(getattr(library().functions, symbol))
        jax.ffi.register_ffi_target(target, capsule, platform="cpu" if emulate else "CUDA")


def library() -> Library:
    return _libraries[-1]


def handler_calls() -> int:
    return int(library().functions.HandlerCalls())


def call(op: str, /, *arrays: Any, **options: Any) -> list[Any]:
    """Runs any op. Operands go in the spec's order, or by name among the attributes."""
    spec, remaining, operands = library().specs[op], list(arrays), []
    has_axis = any(attribute["name"] == "axis" for attribute in spec["attributes"])
    attributes = {"axis": 1} if has_axis else {}
    for operand in spec["operands"]:
        if operand["name"] in options or remaining:
            operands.append(
                jnp.asarray(remaining.pop(0) if remaining else options.pop(operand["name"]))
            )
            attributes |= {operand["count"]: 1} if operand["count"] else {}
    attributes |= options

    plan = library().plan(op, attributes, [ArraySpec(x.shape, x.dtype) for x in operands])
    results = [*plan.results, ((plan.cuda_workspace_bytes,), np.uint8)]
    typed = {
        name: np.int64(value) if type(value) is int else value for name, value in attributes.items()
    }
    run = jax.ffi.ffi_call("keras_scan", [jax.ShapeDtypeStruct(*result) for result in results])
    return list(run(*operands, op=op, **typed)[:-1])


def scan(combiner: str, x: Any, *initial: Any, **options: Any) -> Any:
    run = functools.partial(call, combiner=combiner, **options)
    forward = jax.custom_vjp(lambda *inputs: run("ScanV2", *inputs)[0])
    forward.defvjp(
        lambda x, *initial: ((y := forward(x, *initial)), (x, y, initial)),
        lambda saved, dy: tuple(run("ScanGradV2", *saved[:2], dy, *saved[2])),
    )
    return forward(x, *initial)


def recurrence(a: Any, b: Any, *initial: Any, **options: Any) -> Any:
    run = functools.partial(call, **options)
    forward = jax.custom_vjp(lambda *inputs: run("LinearRecurrenceV2", *inputs)[0])
    forward.defvjp(
        lambda a, b, *initial: ((h := forward(a, b, *initial)), (a, h, initial)),
        lambda saved, dh: tuple(run("LinearRecurrenceGradV2", *saved[:2], dh, *saved[2])),
    )
    return forward(a, b, *initial)


def select(x: Any, indices: Any) -> Any:
    return call("SelectChannels", x, indices)[0]


def select_gradient(dy: Any, indices: Any, channels: int) -> Any:
    return call("SelectChannelsGrad", dy, indices, jnp.zeros((channels, 0), dy.dtype))[0]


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
