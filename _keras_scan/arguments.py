"""Turns options as people write them into integers and flags, or says what is wrong."""

import contextlib
import functools
import operator
from typing import Any

import numpy as np


@functools.singledispatch
def constant_of(value: Any) -> Any:
    """A framework registers its tensors here. One that is no constant gives None."""
    return value


def as_integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    constant = constant_of(value)
    if not isinstance(constant, bool | np.bool_):
        with contextlib.suppress(TypeError):
            return operator.index(constant)
    raise TypeError(f"`{name}` must be an integer or a constant tensor. Received: {name}={value!r}")


def as_size(value: Any, name: str) -> int:
    if (size := as_integer(value, name)) < 1:
        raise ValueError(f"`{name}` must be positive. Received: {name}={value}")
    return size


def as_flag(value: Any, name: str) -> bool:
    if type(value) is bool:
        return value
    constant = constant_of(value)
    if isinstance(constant, int | np.bool_ | np.integer) and constant in (0, 1):
        return bool(constant)
    raise TypeError(f"`{name}` must be True or False. Received: {name}={value!r}")


def as_axis(axis: Any, shape: Any) -> int:
    """Checks an axis, and makes it non-negative if the rank is known."""
    axis = as_integer(axis, "axis")
    rank = len(shape) if isinstance(shape, tuple | list) else shape.rank
    if rank is None:
        return int(axis)
    if not -rank <= axis < rank:
        raise ValueError(
            f"`axis` must be in [{-rank}, {rank}) for shape {shape}. Received: axis={axis}"
        )
    return int(axis % rank)
