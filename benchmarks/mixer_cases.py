"""The benchmark's cases for the matrix recurrences and the convolution, beside their peers."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.timing import FLOOR, OURS, Case, if_installed

torch = if_installed("torch")

# Rows, steps, heads, K and V.
HEADS = [
    (1, 512, 8, 128, 64),
    (1, 512, 8, 128, 128),
    (1, 1024, 24, 128, 64),
    (1, 1024, 32, 128, 128),
]
HEADS += [(1, 4096, 8, 64, 64), (4, 512, 8, 32, 32), (8, 512, 8, 16, 16)]
HEADS += [(2, 512, 8, 16, 128), (2, 512, 8, 128, 16)]
# Rows, steps, channels and N.
CHANNELS = [(2, 512, 256, 16), (1, 1024, 1536, 16), (4, 512, 64, 16), (1, 512, 256, 128)]
Contest = tuple[str, Callable[..., Any], str, Callable[..., Any], list[np.ndarray]]


def matrix_forward() -> Iterator[Case]:
    return _cases(trains=False)


def matrix_with_gradient() -> Iterator[Case]:
    """Forwards, and the gradients of every input for a given one of the output."""
    return _cases(trains=True)


def convolution() -> Iterator[Case]:
    for shape in [(4, 1024, 1024), (1, 2048, 2048), (32, 512, 256), (64, 1024, 64), (64, 4096, 16)]:
        x, kernel, bias = (tf.random.normal(size) for size in (shape, (4, shape[2]), shape[2:]))
        contenders = {
            FLOOR: _in_tensorflow(lambda x: x + 1, [x], False),
            OURS: _in_tensorflow(
                lambda *given: tf_ops.causal_conv(*given)[0], [x, kernel, bias], False
            ),
        }
        if torch:
            contenders["PyTorch"] = _in_torch(_torch_convolution, [x, kernel, bias], False)
        yield Case(f"width 4, {shape}", contenders)


def _cases(trains: bool) -> Iterator[Case]:
    for name, ours, package, theirs, arrays in _contests():
        contenders = {OURS: _in_tensorflow(ours, arrays, trains)}
        if torch and if_installed(package):
            contenders[f"PyTorch, {package}"] = _in_torch(theirs, arrays, trains)
        yield Case(name, contenders)


def _contests() -> Iterator[Contest]:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32)

    def small(*shape: int) -> np.ndarray:
        return 0.1 * random.random(shape, np.float32)

    def unit(*shape: int) -> Any:
        return normal(*shape) / np.float32(shape[-1] ** 0.5)

    for rows, steps, heads, keys, values in HEADS:
        sizes = f"{rows} x {steps} steps, {heads} heads of {keys} x {values}"
        at = rows, steps
        x, delta, rates = normal(*at, heads, values), small(*at, heads), -20 * small(heads)
        arrays = [x, delta, rates, unit(*at, 1, keys), unit(*at, 1, keys)]
        yield f"Mamba-2, {sizes}", _mamba2, "transformers", _their_mamba2, arrays
        arrays = [unit(*at, heads, keys), unit(*at, heads, keys), x, 5 * delta, -small(*at, heads)]
        yield f"delta rule, {sizes}", _delta_rule, "transformers", _their_delta_rule, arrays
    for rows, steps, channels, keys in CHANNELS:
        at = rows, steps
        arrays = [normal(*at, channels), small(*at, channels), -50 * small(channels, keys)]
        arrays += [normal(*at, keys), normal(*at, keys)]
        name = f"selective scan, {rows} x {steps} steps, {channels} channels of {keys}"
        yield name, lambda *given: tf_ops.selective_scan(*given)[0], "mambapy", _their_scan, arrays


def _mamba2(x: Any, delta: Any, rates: Any, b: Any, c: Any) -> Any:
    return tf_ops.matrix_recurrence(c, b, x * delta[..., None], delta * rates)[0]


def _their_mamba2(*arrays: Any) -> Any:
    module = if_installed("transformers.models.mamba2.modeling_mamba2")
    return module.mamba2_chunk_scan(*arrays, chunk_size=64)


def _delta_rule(q: Any, k: Any, v: Any, beta: Any, log_decay: Any) -> Any:
    return tf_ops.delta_rule(q * q.shape[-1] ** -0.5, k, v, beta, log_decay)[0]


def _their_delta_rule(q: Any, k: Any, v: Any, beta: Any, log_decay: Any) -> Any:
    module = if_installed("transformers.models.qwen3_next.modeling_qwen3_next")
    return module.torch_chunk_gated_delta_rule(q, k, v, log_decay, beta)[0]


def _their_scan(x: Any, delta: Any, a: Any, b: Any, c: Any) -> Any:
    return if_installed("mambapy.mamba").MambaBlock.selective_scan(None, x, delta, a, b, c, 0)


def _torch_convolution(x: Any, kernel: Any, bias: Any) -> Any:
    padded = torch.nn.functional.pad(x.transpose(1, 2), (len(kernel) - 1, 0))
    return torch.nn.functional.conv1d(padded, kernel.T[:, None], bias, groups=len(bias)).transpose(
        1, 2
    )


def _in_tensorflow(function: Callable[..., Any], arrays: list[Any], trains: bool) -> Any:
    @tf.function(autograph=False)
    def run(*tensors: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            y = function(*tensors)
        return [y, *tape.gradient(y, tensors, y)] if trains else [y]

    return functools.partial(run, *map(tf.constant, arrays))


def _in_torch(function: Callable[..., Any], arrays: list[Any], trains: bool) -> Any:
    tensors = [torch.tensor(np.asarray(array), requires_grad=trains) for array in arrays]

    def run() -> list[Any]:
        y = function(*tensors)
        return [y, *torch.autograd.grad(y, tensors, y.detach())] if trains else [y]

    return run
