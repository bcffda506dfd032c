"""What Python must know of each combiner of the Scan op."""

import dataclasses
import math
from typing import Any

import numpy as np

from _keras_scan.dtypes import FLOATS, is_complex, is_integer

# The types that have no kernel, and those that they are scanned in.
_KERNEL_TYPES = dict.fromkeys(["bool", "int8", "int16", "uint8", "uint16"], "int32")
_KERNEL_TYPES |= dict.fromkeys(["uint32", "uint64"], "int64")


@dataclasses.dataclass(frozen=True)
class Combiner:
    """An associative way to join steps. A method's `ops` is `tf` or `keras.ops`.

    Attributes:
        name: As in cc/kernels/scan/named_combiners.h.
        layer: The Keras layer that errors point to.
        identity: The value that changes nothing. For integers, an infinity is the type's limit.
        takes_integers: Whether `x` may hold integers and booleans, as well as floats.
        takes_complex: Whether it may hold complex numbers.
        picks: Whether each result is one of the inputs, rather than the outcome of arithmetic.
        needs_range: Whether the gradient reads a `y` that may have left float16's range.
    """

    name: str
    layer: str
    identity: float
    takes_integers: bool = True
    takes_complex: bool = False
    picks: bool = False
    needs_range: bool = False

    def identity_in(self, dtype: str) -> Any:
        value = self.identity
        if is_integer(dtype) and math.isinf(value):
            value = np.iinfo(dtype).max if value > 0 else np.iinfo(dtype).min
        return np.array(value, dtype)  # JAX would cut a scalar to 32 bits.

    def result_type(self, dtype: str) -> str:
        """The type that scanning `dtype` gives. Raises TypeError if it cannot be scanned."""
        if dtype in FLOATS or (is_complex(dtype) and self.takes_complex):
            return dtype
        if self.takes_integers and dtype in ("int32", "int64", *_KERNEL_TYPES):
            return "int32" if dtype == "bool" else dtype
        wanted = "floats"
        if self.takes_integers:
            wanted = "numbers or booleans" if self.takes_complex else "real numbers or booleans"
        raise TypeError(
            f"`x` of cum{self.name} must hold {wanted}, so cast it first. Received: dtype={dtype}"
        )

    def in_kernel_type(self, x: Any, ops: Any, widest: str = "int64") -> Any:
        """`widest` is the largest type of integer that the framework makes unasked."""
        if x is None or x.dtype.name not in _KERNEL_TYPES:
            return x
        dtype = widest if x.dtype.name == "uint32" else _KERNEL_TYPES[x.dtype.name]
        return self._keeping_order(ops.cast(x, dtype), x.dtype.name, ops)

    def in_own_type(self, y: Any, dtype: str, ops: Any) -> Any:
        """Undoes `in_kernel_type`, for a result."""
        if dtype not in _KERNEL_TYPES:
            return y
        # Narrowing a wrapped sum or product wraps it again, to the same bits. An identity must not.
        if self.picks and dtype != f"u{y.dtype.name}":
            y = ops.minimum(ops.maximum(y, np.iinfo(dtype).min), np.iinfo(dtype).max)
        return ops.cast(self._keeping_order(y, dtype, ops), dtype)

    def _keeping_order(self, bits: Any, dtype: str, ops: Any) -> Any:
        """Flipping the top bit maps the order of uint64, say, onto that of int64, and back."""
        signed = bits.dtype.name
        if not (self.picks and dtype == f"u{signed}"):
            return bits
        return bits ^ ops.convert_to_tensor(np.array(np.iinfo(signed).min, signed), signed)

    def needs_float32_for_gradient(self, dtype: str, has_wider_state: bool) -> bool:
        """A 16-bit `y` will not do if it may have left the type's range, or be a rounded state."""
        return (self.needs_range and dtype == "float16") or (self.picks and has_wider_state)


COMBINERS = {
    combiner.name: combiner
    for combiner in [
        Combiner("sum", "CumSum", 0, takes_complex=True),
        Combiner("prod", "CumProd", 1, takes_complex=True, needs_range=True),
        Combiner("max", "CumMax", -math.inf, picks=True),
        Combiner("min", "CumMin", math.inf, picks=True),
        Combiner("logsumexp", "CumLogSumExp", -math.inf, takes_integers=False),
    ]
}
