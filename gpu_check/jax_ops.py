"""The CUDA handler as differentiable JAX functions. Scans run along axis 1."""

import ctypes
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tests import op_specs

_libraries: list[ctypes.CDLL] = []


def register(library: Path, emulate: bool) -> None:
    handlers = ctypes.CDLL(str(library))
    handlers.PlanCall.restype = ctypes.c_char_p
    _libraries.append(handlers)
    symbols = {"keras_scan": "CountedHandler"} | ({} if emulate else {"cub_sum": "CubSumHandler"})
    for target, symbol in symbols.items():
        capsule = jax.ffi.pycapsule(getattr(handlers, symbol))
        jax.ffi.register_ffi_target(target, capsule, platform="cpu" if emulate else "CUDA")


def library_path() -> str:
    return _libraries[-1]._name


def handler_calls() -> int:
    return int(_libraries[-1].HandlerCalls())


@functools.cache
def specs() -> dict[str, Any]:
    return dict(op_specs.load(library_path()))


def call(op: str, /, *arrays: Any, **options: Any) -> list[Any]:
    """Runs any op. Operands go in the spec's order, or by name among the attributes."""
    spec, remaining, operands = specs()[op], list(arrays), []
    attributes = {attribute["name"]: attribute["default"] for attribute in spec["attributes"]}
    for operand in spec["operands"]:
        if operand["name"] in options or remaining:
            operands.append(
                jnp.asarray(remaining.pop(0) if remaining else options.pop(operand["name"]))
            )
            attributes |= {operand["count"]: 1} if operand["count"] else {}
    attributes |= {"axis": 1} if "axis" in attributes else {}
    attributes |= options

    *planned, workspace = _plan(op, attributes, operands)
    types = [*(operand.dtype for operand in operands), np.int64]
    results = [jax.ShapeDtypeStruct(shape, types[which]) for which, shape in planned]
    typed = {
        name: np.int64(value) if type(value) is int else value for name, value in attributes.items()
    }
    run = jax.ffi.ffi_call("keras_scan", [*results, jax.ShapeDtypeStruct([workspace], np.uint8)])
    return list(run(*operands, op=op, **typed)[:-1])


def _plan(op: str, attributes: dict[str, Any], operands: list[Any]) -> list[Any]:
    """The results' types and shapes, and the workspace's size. See plan.cc."""
    words = [
        op,
        *(value if isinstance(value, str) else int(value) for value in attributes.values()),
    ]
    words += [word for x in operands for word in (x.dtype.name, x.ndim, *x.shape)]
    reply = json.loads(_libraries[-1].PlanCall(" ".join(map(str, words)).encode()))
    if isinstance(reply, str):
        raise ValueError(reply)
    return list(reply)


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
