"""The op `Gate` as a formula, which XLA fuses itself. cc/kernels/gate/spec.cc explains it."""

from typing import Any

from _keras_scan.arrays import Array, Arrays


def formula(
    xp: Arrays,
    gate: Array,
    x: Array = None,
    residual: Array = None,
    skip: Array = None,
    scale: Array = None,
    floor: Any = None,
    activation: str = "silu",
    normalizes_first: bool = False,
) -> Array:
    def normalized(y: Array) -> Array:
        if scale is None:
            return y
        # The gradient of a mean would copy its count to a GPU.
        mean_square = xp.sum(y * y, -1, keepdims=True) / xp.cast(xp.shape(y)[-1], y.dtype)
        return y * xp.rsqrt(mean_square + floor * floor) * scale

    # TensorFlow's own SiLU has a custom gradient, which forward mode ignores.
    factor = gate * xp.sigmoid(gate) if activation == "silu" else xp.softplus(gate)
    if x is None and skip is None and not normalizes_first:
        return normalized(factor)
    y = xp.zeros_like(gate) + 1 if x is None else x
    y = y if skip is None else y + skip * residual
    return normalized(y) * factor if normalizes_first else normalized(y * factor)
