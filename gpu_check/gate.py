"""The mixers' gate beside its formula, which XLA differentiates and fuses."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from _jax_ops import arrays
from _jax_ops.kernels import apply_kernel
from _keras_scan.gate import formula
from gpu_check.mixers import TOLERANCES

# Those that have gradients, in the op's order.
OPERANDS = ["gate", "x", "residual", "skip", "scale"]
FLOOR = 0.003


def draw(shape: tuple[int, int, int], names: list[str], dtype: str) -> list[Any]:
    """The operands, and a gradient of the output."""
    normal = functools.partial(np.random.default_rng(6).standard_normal, dtype=np.float32)
    given = {name: normal(shape[1:] if name in ("skip", "scale") else shape) for name in names}
    return list(jax.tree.map(lambda x: jnp.asarray(x, dtype), [given, normal(shape)]))


def ours(given: dict[str, Any], dy: Any, **options: Any) -> list[Any]:
    """The output, and the gradients."""
    floor = jnp.asarray(FLOOR, dy.dtype) if "scale" in given else None
    run = functools.partial(apply_kernel, **given, floor=floor, **options)
    return [*run("Gate"), *run("GateGrad", dy=dy)]


def stock(given: dict[str, Any], dy: Any, **options: Any) -> list[Any]:
    y, pull_back = jax.vjp(lambda given: formula(arrays, **given, floor=FLOOR, **options), given)
    (gradients,) = pull_back(dy)
    return [y, *(gradients[name] for name in OPERANDS if name in given)]


def gate(is_small: bool) -> None:
    """Against the formula in float64."""
    shapes = [(20, 3, 35), (9, 1, 1100)] if is_small else [(700, 3, 35), (90, 2, 1100), (1, 1, 1)]
    kinds: list[tuple[list[str], dict[str, Any]]] = [
        (["gate"], {"activation": "softplus"}),
        (OPERANDS, {}),
        (["gate", "x", "scale"], {"normalizes_first": True}),
    ]
    for shape, (names, options) in itertools.product(shapes, kinds):
        expected = jax.jit(functools.partial(stock, **options))(*draw(shape, names, "float64"))
        for dtype, tolerance in TOLERANCES.items():
            results = ours(*draw(shape, names, dtype), **options)
            for actual, wanted in zip(results, map(np.asarray, expected), strict=True):
                bound, case = tolerance * np.abs(wanted).max(), f"{shape}, {names}, {dtype}"
                np.testing.assert_allclose(actual, wanted, 0, bound, err_msg=case)


def timed(is_small: bool) -> Iterator[tuple[str, list[Any]]]:
    """As Mamba-2 and DeltaNet call it."""
    steps = 4 if is_small else 8192
    for name, groups, width, names in [
        ("an activation", 1, 1536, ["gate"]),
        ("a gated norm", 1, 1536, OPERANDS),
        ("a gated norm", 12, 128, ["gate", "x", "scale"]),
    ]:
        shape = steps, groups, width
        yield f"{name}, {shape}, with gradients", draw(shape, names, "float32")
