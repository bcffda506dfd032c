"""apply: the one way to a kernel, and the one place that chooses between it and stock ops.

Arguments are named as in the op's spec. An optional operand may be None or left out. `segments`
stands for those of its fields that the op has.
"""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._dispatch import choice
from tf_ops._tensorflow import library, private


class _Op(NamedTuple):
    portable: Callable[..., Any]
    kernels: tuple[str, ...]
    has_forward_mode: bool


_ops: dict[str, _Op] = {}


def register(
    op: str,
    portable: Callable[..., Any],
    *,
    derivatives_use: Iterable[str] = (),
    has_forward_mode: bool = True,
) -> None:
    """Gives an op its portable form, which takes the same arguments.

    Args:
        derivatives_use: The ops of other families that a GPU must also be able to run.
        has_forward_mode: Whether the native op has. If not, tangents get the portable form.
    """
    _ops[op] = _Op(portable, (op, *derivatives_use), has_forward_mode)


def apply(op: str, /, **arguments: Any) -> Any:
    """The op's results, in the form that suits where it will run."""
    if is_served(op, arguments.values()):
        return apply_kernel(op, **arguments)
    return apply_portable(op, **arguments)


def is_served(op: str, arguments: Iterable[Any]) -> bool:
    """Whether `apply` would call the kernel."""
    _, kernels, has_forward_mode = _ops[op]
    return choice.is_native(*kernels) and (has_forward_mode or not _have_tangents(arguments))


def apply_kernel(op: str, /, segments: Segments | None = None, **arguments: Any) -> Any:
    """For a native op's derivatives, which may be traced after its form was chosen."""
    function, fields, optional_operands = _signature(op)
    for field in () if segments is None else fields:
        arguments[field] = getattr(segments, field)
    for name in optional_operands:  # Each is a list of at most one tensor.
        given = arguments.get(name)
        arguments[name] = [] if given is None else [given]
    return function(**arguments)


def apply_portable(op: str, /, **arguments: Any) -> Any:
    """For the derivatives that have no kernel."""
    return _ops[op].portable(**arguments)


def _have_tangents(arguments: Iterable[Any]) -> bool:
    return bool(private.tangents_of([x for x in arguments if isinstance(x, tf.Tensor)]))


@functools.cache
def _signature(op: str) -> tuple[Callable[..., Any], list[str], list[str]]:
    spec = library.SPECS[f"KerasScan>{op}"]
    names = {part["name"] for part in spec["operands"] + spec["attributes"]}
    return (
        getattr(library.raw_ops, "keras_scan" + re.sub("([A-Z])", r"_\1", op).lower()),
        [field for field in Segments._fields if field in names],
        [operand["name"] for operand in spec["operands"] if operand["count"]],
    )
