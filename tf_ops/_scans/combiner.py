"""What Python must know of a combiner. tf_ops/_scans/combiners.py has the records."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._scans.primitives import Form
from tf_ops._scans.steps import Steps


@dataclasses.dataclass(frozen=True, kw_only=True)
class Combiner:
    """No field has a default, so that one which is left out is an error at import.

    Attributes:
        name: As in cc/kernels/scan/named_combiners.h.
        layer: The Keras layer that errors point to.
        identity: The value that changes nothing. For integers, an infinity is the type's limit.
        takes_integers: Whether `x` may hold integers and booleans, as well as floats.
        takes_complex: Whether it may hold complex numbers.
        picks: Whether each result is one of the inputs, rather than the outcome of arithmetic.
        needs_range: Whether the gradient reads a `y` that may have left float16's range.
        portable: The inclusive scan of `x` in stock ops, given the form to use for other scans.
        gradient: `dx` from the `x`, `y` and `dy` of an inclusive scan. None if the scan is linear,
            so that its gradient is the same scan, run the other way.
    """

    name: str
    layer: str
    identity: float
    takes_integers: bool
    takes_complex: bool
    picks: bool
    needs_range: bool
    portable: Callable[[Form, Steps, tf.Tensor], tf.Tensor]
    gradient: Callable[[Form, Steps, tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor] | None

    def identity_in(self, dtype: tf.DType) -> Any:
        value = self.identity
        if dtype.is_integer and np.isinf(value):
            value = dtype.max if value > 0 else dtype.min
        return dtype.as_numpy_dtype(value)
