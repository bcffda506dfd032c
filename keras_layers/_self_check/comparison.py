"""Runs one computation on two devices, and compares the results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Comparison(NamedTuple):
    """`compute` takes whether to use XLA, and gives a dict of arrays."""

    name: str
    compute: Callable[[bool], dict[str, Any]]
    tolerance: float  # Relative to an array's largest value.
    uses_xla: bool = False

    def run(self, gpu: str) -> None:
        """Raises AssertionError unless `gpu` gives what the CPU gives without XLA."""
        with tf.device("CPU"):
            expected = self.compute(False)
        with tf.device(gpu):
            actual = self.compute(self.uses_xla)
        for part in expected:
            error = relative_error(np.asarray(actual[part]), np.asarray(expected[part]))
            if not error <= self.tolerance:
                raise AssertionError(f"{part} off by {error:.1e}, above {self.tolerance:.0e}")


def relative_error(actual: Any, expected: Any) -> float:
    """0 only for equal arrays. It is infinite or NaN if they differ in where those stand."""
    differs = actual != expected
    if not differs.any():
        return 0.0
    # A long double holds every int64.
    wide = np.clongdouble if np.iscomplexobj(expected) else np.longdouble
    actual, expected = actual.astype(wide), expected.astype(wide)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0) or 1
    return float(np.abs(actual[differs] - expected[differs]).max() / largest)
