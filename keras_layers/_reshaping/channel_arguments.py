"""ChannelMask's arguments, checked and in one form."""

from typing import Any

import numpy as np
from keras import ops

from _keras_scan.arguments import as_integer

_AXES = {"channels_first": 1, "channels_last": -1}


class _DefaultAxis(int):
    """Tells an `axis` that was left out from one that was given as -1."""


LAST = _DefaultAxis(-1)


def parse_axis(axis: Any, data_format: str | None) -> int:
    given = as_integer(axis, "axis")
    if data_format is None:
        return given
    if data_format not in _AXES:
        raise ValueError(
            f"`data_format` must be one of {list(_AXES)}, or None. "
            f"Received: data_format={data_format!r}"
        )
    if axis is not LAST and given != _AXES[data_format]:
        raise ValueError(
            f"`data_format={data_format!r}` means axis {_AXES[data_format]}, so leave `axis` out. "
            f"Received: axis={axis}"
        )
    return _AXES[data_format]


def parse_mask(mask: Any) -> tuple[bool, ...]:
    entries = np.asarray(mask)
    if entries.ndim != 1 or entries.dtype.kind not in "biuf" or not np.isin(entries, (0, 1)).all():
        raise ValueError(
            "`mask` must be a flat list of booleans or 0/1. To name channels by number, use "
            f"`indices`. Received: mask={mask!r}"
        )
    return tuple(entries.astype(bool).tolist())


def parse_indices(indices: Any) -> tuple[int | slice, ...]:
    if ops.is_tensor(indices) or isinstance(indices, np.ndarray):
        indices = np.asarray(indices).tolist()
    items: list[int | slice] = []
    for item in indices if isinstance(indices, list | tuple) else [indices]:
        if isinstance(item, range):
            items.extend(item)
        elif isinstance(item, slice):
            parts = (item.start, item.stop, item.step)
            items.append(slice(*(n if n is None else as_integer(n, "indices") for n in parts)))
        else:
            items.append(as_integer(item, "indices"))
    return tuple(items)
