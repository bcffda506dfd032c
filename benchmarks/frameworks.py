"""Turns one function for each framework into contenders on the same inputs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.timing import FLOOR, OURS, Contenders, if_installed

jax, torch = if_installed("jax"), if_installed("torch")

Function = Callable[..., Any]


def contenders(
    inputs: Sequence[np.ndarray],
    functions: Mapping[str, Function | None],
    dy: np.ndarray | None = None,
) -> Contenders:
    """With `dy`, each contender runs forwards and backwards, and gives the result and gradients.

    A name says how its function runs: in PyTorch, JAX or NumPy, or else in a `tf.function`, which
    is compiled if the name ends in XLA. Peers that are not installed are left out.
    """
    others: dict[str, Any] = {
        "PyTorch": torch and _in_torch,
        "JAX": jax and _in_jax,
        "NumPy": dy is None and _in_numpy,
    }
    made = {}
    for name, function in functions.items():
        in_tensorflow = functools.partial(_in_tensorflow, jit_compile=name.endswith("XLA"))
        prepare = others.get(name, in_tensorflow)
        if function and prepare:
            made[name] = prepare(function, inputs, dy)
    return made


def ours(function: Function) -> dict[str, Function | None]:
    return {OURS: function, f"{OURS}, XLA": function}


def stock(function: Function | None) -> dict[str, Function | None]:
    return {"TF": function, "TF, XLA": function}


def elementwise(reads: int) -> Function:
    by_reads: dict[int, Function] = {1: tf.negative, 2: tf.multiply}
    return by_reads.get(reads, lambda *inputs: tf.add_n(inputs))


def floor(like: np.ndarray, reads: int = 1, splits: np.ndarray | None = None) -> Contenders:
    """One elementwise pass that reads this many arrays and writes one. It reads any splits too."""
    function = elementwise(reads)
    arrays = [like.copy() for _ in range(reads)]
    if splits is None:
        return contenders(arrays, {FLOOR: function})
    # Only their bytes matter, so they are summed as floats.
    return contenders(
        [splits.view("float32"), *arrays],
        {FLOOR: lambda splits, *inputs: (tf.reduce_sum(splits), function(*inputs))},
    )


def _in_tensorflow(
    function: Function, inputs: Any, dy: Any, jit_compile: bool
) -> Callable[[], Any]:
    def with_gradients(dy: tf.Tensor, *inputs: tf.Tensor) -> list[tf.Tensor]:
        y = function(*inputs)
        return [y, *tf.gradients(y, inputs, dy)]

    tensors = [tf.constant(array) for array in (inputs if dy is None else [dy, *inputs])]
    # One plain signature for all, as binding default arguments costs more than a small op.
    traced = tf.function(
        (lambda *inputs: function(*inputs)) if dy is None else with_gradients,
        jit_compile=jit_compile,
        autograph=False,
    )
    return lambda: traced(*tensors)


def _in_jax(function: Function, inputs: Any, dy: Any) -> Callable[[], Any]:
    def with_gradients(dy: Any, *inputs: Any) -> list[Any]:
        y, pull_back = jax.vjp(function, *inputs)
        return [y, *pull_back(dy)]

    jax.config.update("jax_enable_x64", True)
    arrays = [jax.device_put(array) for array in (inputs if dy is None else [dy, *inputs])]
    compiled = jax.jit(function if dy is None else with_gradients)
    return lambda: jax.block_until_ready(compiled(*arrays))


def _in_torch(function: Function, inputs: Any, dy: Any) -> Callable[[], Any]:
    tensors = [torch.tensor(array, requires_grad=dy is not None) for array in inputs]
    if dy is None:
        return lambda: function(*tensors)
    cotangent = torch.tensor(dy)

    def with_gradients() -> list[Any]:
        y = function(*tensors)
        return [y, *torch.autograd.grad(y, tensors, cotangent)]

    return with_gradients


def _in_numpy(function: Function, inputs: Any, dy: None) -> Callable[[], Any]:
    return lambda: function(*inputs)
