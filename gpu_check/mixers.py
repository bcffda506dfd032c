"""The matrix recurrences and the convolution as JAX functions, their check, and what is timed."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import _jax_ops
from tests import mixer_reference as reference

OPS = {"delta_rule": "DeltaRule", "selective_scan": "SelectiveScan", "causal_conv": "CausalConv"}
WEIGHTS = reference.WHOLE - {"initial_state"}


def apply(kind: str, options: dict[str, Any], given: dict[str, Any]) -> tuple[Any, Any]:
    """On the reference's arguments, with a `log_decay` for each step where one belongs."""
    run = functools.partial(_jax_ops.apply, OPS.get(kind, "MatrixRecurrence"), **options)
    state = given["initial_state"]
    if kind == "causal_conv":
        y, final = run(**{name: given[name] for name in ("x", "kernel", "bias", "initial_state")})
        return y, final
    if kind == "selective_scan":
        operands = {"q": given["c"], "k": given["b"], "v": given["x"], "delta": given["delta"]}
        y, final = run(**operands, rates=given["rates"].T, initial_state=state.swapaxes(1, 2))
        return y, final.swapaxes(1, 2)

    def grouped(x: Any) -> Any:
        return x.reshape(len(x), given["q"].shape[1], -1, *x.shape[2:])

    operands = {"q": given["q"], "k": given["k"], "v": grouped(given["v"])}
    operands["decay"] = grouped(jnp.exp(jnp.atleast_3d(given["log_decay"])))
    operands |= {"beta": grouped(given["beta"])} if "beta" in given else {}
    operands |= {name: given[name] for name in "ab" if name in given}
    y, final = run(**operands, initial_state=grouped(state))
    return y.reshape(given["v"].shape), final.reshape(state.shape)


def _with_gradients(kind: str, options: dict[str, Any], given: Any, cotangents: Any = None) -> Any:
    results, pull_back = jax.vjp(functools.partial(apply, kind, options), given)
    return results, pull_back(results if cotangents is None else tuple(cotangents))[0]


def mixers(is_small: bool) -> None:
    """Against float64 loops, and their derivatives along random directions."""
    random, lengths = np.random.default_rng(5), [9, 0, 3] if is_small else [9, 0, 3, 270]
    sizes = [(3, 5), (16, 35)] if is_small else [(3, 5), (16, 70), (128, 64), (300, 3)]
    for number, (kind, (keys, values)) in enumerate(itertools.product(reference.KINDS, sizes)):
        decay, reverse = ["head", "key"][number % 2], number % 3 == 1
        given = reference.draw(kind, random, lengths, keys=keys, values=values, decay=decay)
        ids = (random.random(sum(lengths)) < 0.02).cumsum()
        options = {"row_splits": np.cumsum([0, *lengths]), "segment_ids": ids, "reverse": reverse}
        shapes = [reference.values_of(given).shape, given["initial_state"].shape]
        cotangents = [random.normal(size=shape) for shape in shapes]
        for dtype, tolerance in [("float32", 2e-5), ("float64", 1e-11)]:
            arrays = jax.tree.map(functools.partial(jnp.asarray, dtype=dtype), (given, cotangents))
            outcome = jax.jit(functools.partial(_with_gradients, kind, options))(*arrays)
            results, gradients = jax.tree.map(np.asarray, outcome)
            reference.check(
                kind, given, (lengths, ids, reverse), cotangents, results, gradients, tolerance
            )


def timed(is_small: bool) -> Iterator[tuple[str, str, int, dict[str, Any]]]:
    """A name, the kind, the number of rows, which are even, and the arguments."""
    rows, length, scale = (2, 4, 16) if is_small else (4, 2048, 1)
    sizes = {  # Groups, heads, K and V. The convolution's K is its width.
        "selective_scan": (1, 1, 16, 1536),
        "linear": (1, 24, 128, 64),
        "delta_rule": (24, 24, 128, 64),
        "low_rank": (16, 16, 64, 64),
        "causal_conv": (1, 1, 4, 2048),
    }
    random = np.random.default_rng(0)
    for kind, (groups, heads, keys, values) in sizes.items():
        groups, heads, values = (max(size // scale, 1) for size in (groups, heads, values))
        row = reference.draw(kind, random, [length], groups, heads, keys, values)
        if kind == "selective_scan":  # Over so many steps, a rate above 0 would overflow.
            row["rates"] = -np.abs(row["rates"])
        given = {
            name: jnp.concatenate([jnp.float32(x)] * (1 if name in WEIGHTS else rows))
            for name, x in row.items()
        }
        yield f"{kind}, {rows} x {length} steps, {heads} x {keys} x {values}", kind, rows, given


def ours(kind: str, rows: int, given: dict[str, Any]) -> Any:
    steps = len(reference.values_of(given))
    return apply(kind, {"row_splits": np.arange(rows + 1) * (steps // rows)}, given)[0]


def stock(kind: str, rows: int, given: dict[str, Any]) -> Any:
    """From JAX's own ops: a convolution, or a loop whose gradient keeps one state in 64."""
    weights = {name: x for name, x in given.items() if name in WEIGHTS}
    steps = {
        name: x.reshape(rows, -1, *x.shape[1:])
        for name, x in given.items()
        if name not in reference.WHOLE
    }

    def step(state: Any, at: dict[str, Any]) -> Any:
        return reference.take_step(kind, state, at | weights, jnp)[::-1]

    def along(state: Any, row: dict[str, Any]) -> Any:
        if kind == "causal_conv":
            x, taps = jnp.concatenate([state, row["x"]]), enumerate(weights["kernel"])
            return weights["bias"] + sum(tap * x[i : i + len(row["x"])] for i, tap in taps)
        chunks = jax.tree.map(lambda x: x.reshape(-1, min(len(x), 64), *x.shape[1:]), row)
        return jax.lax.scan(jax.checkpoint(functools.partial(jax.lax.scan, step)), state, chunks)[1]

    with jax.default_matmul_precision("highest"):
        y = jax.vmap(along)(given["initial_state"], steps)
    return y.reshape(reference.values_of(given).shape)


def training_step(run: Callable[..., Any], kind: str, rows: int, given: Any) -> list[Any]:
    """The sums of squares of the outputs, and of each gradient of that loss."""
    loss, gradients = jax.value_and_grad(lambda given: jnp.sum(run(kind, rows, given) ** 2))(given)
    return [loss, *(jnp.sum(gradient**2) for gradient in gradients.values())]
