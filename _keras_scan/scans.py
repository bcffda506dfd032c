"""The calls of the scans and the recurrence, for any function that applies an op."""

from collections.abc import Callable
from typing import Any, NamedTuple

from _keras_scan.dtypes import FLOATS, is_complex
from _keras_scan.segments import Segments


class Scans(NamedTuple):
    """The two calls, in one form. Each is part of the other's derivatives.

    An initial state has one step for each line or row. `a` has the rank of `b`, and broadcasts to
    it. Both it and a state have the data's type, or float32 beside 16 bits.
    """

    scan: Callable[..., Any]  # (combiner, x, segments, exclusive, initial=None)
    recurrence: Callable[[Any, Any, Any, Segments], Any]  # (a, b, initial, segments)


def scans_through(apply: Callable[..., Any]) -> Scans:
    def scan(
        combiner: str, x: Any, segments: Segments, exclusive: bool, initial: Any = None
    ) -> Any:
        options = {"segments": segments, "combiner": combiner, "exclusive": exclusive}
        if initial is None and not is_complex(x.dtype.name):
            return apply("Scan", x=x, **options)
        return apply("ScanV2", x=x, initial_state=initial, **options)

    def recurrence(a: Any, b: Any, initial: Any, segments: Segments) -> Any:
        return apply("LinearRecurrenceV2", a=a, b=b, initial_state=initial, segments=segments)

    return Scans(scan, recurrence)


def check_recurrence_type(dtype: str) -> None:
    if dtype not in FLOATS and not is_complex(dtype):
        raise TypeError(
            f"`b` must hold floats or complex numbers, so cast it first. Received: dtype={dtype}"
        )
