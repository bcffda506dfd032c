"""Times the kernels beside a device copy, CUB, JAX and PyTorch, on 256 MiB of float32."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import report, timing
from benchmarks.timing import FLOOR, OURS, Case
from gpu_check import jax_ops

torch = timing.if_installed("torch")

# Calls are queued in bursts, so that the GPU does not wait for Python.
BURST = 10


def run(emulate: bool) -> list[report.Row]:
    rows = []
    burst = 1 if emulate else BURST
    for case in _cases(emulate, burst):
        timing.check_agreement(case)
        times = timing.median_milliseconds(case.contenders, rounds=1 if emulate else 3)
        figures = {name: milliseconds / burst for name, milliseconds in times.items()}
        device = (
            "the emulator, whose times mean nothing" if emulate else jax.devices()[0].device_kind
        )
        rows.append(report.Row(device, "forward", case.name, "ms", figures))
    return rows


def _cases(emulate: bool, burst: int) -> Iterator[Case]:
    def repeated(
        function: Callable[..., Any], inputs: Any, wait: Callable[[Any], Any]
    ) -> Callable[[], Any]:
        def run() -> Any:
            for _ in range(burst):
                result = function(*inputs)
            wait(result)
            return result

        return run

    def in_jax(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
        return repeated(jax.jit(function), inputs, jax.block_until_ready)

    def in_torch(function: Callable[..., Any], x: Any) -> dict[str, Callable[[], Any]]:
        if torch is None or not (emulate or torch.cuda.is_available()):
            return {}
        tensor = torch.tensor(np.asarray(x), device="cpu" if emulate else "cuda")
        return {
            "PyTorch": repeated(function, [tensor], lambda _: emulate or torch.cuda.synchronize())
        }

    def normal(*shape: int) -> Any:
        return jax.random.normal(jax.random.key(0), shape, "float32")

    size = 2**14 if emulate else 2**26
    side = int(size**0.5)
    total = functools.partial(jax_ops.scan, "sum")
    for shape in [
        (1, size),
        (side, side),
        (size // 64, 64),
        (16, size // 4096, 256),
        (2, size // 8, 4),
    ]:
        x = normal(*shape)
        entrants = {
            FLOOR: in_jax(jnp.copy, x),
            OURS: in_jax(total, x),
            "JAX": in_jax(lambda x: jnp.cumsum(x, 1), x),
        }
        if shape[0] == 1 and not emulate:
            entrants["CUB"] = in_jax(jax_ops.cub_sum, x)
        yield Case(f"cumsum {shape}", entrants | in_torch(lambda x: x.cumsum(1), x))
        recurrence = {
            FLOOR: in_jax(jnp.multiply, x / 9, x),
            OURS: in_jax(jax_ops.recurrence, x / 9, x),
        }
        yield Case(f"recurrence {shape}", recurrence, None)

    x = normal(1, size // 16, 16)
    ends = np.random.default_rng(0).lognormal(4.4, 2, size // 256).astype(int).cumsum()
    splits = jnp.array([0, *ends[ends < x.shape[1]], x.shape[1]])
    ragged = in_jax(lambda x, splits: total(x, row_splits=splits), x, splits)
    yield Case("cumsum, very uneven rows", {FLOOR: in_jax(jnp.copy, x), OURS: ragged}, None)

    x, kept = normal(size // 8, 8), np.array([1, 2, 3, 4, 6])
    selections = {
        OURS: in_jax(lambda x: jax_ops.select(x, kept), x),
        "JAX": in_jax(lambda x: x[:, kept], x),
    }
    yield Case("5 of 8 channels", {FLOOR: in_jax(jnp.copy, x), **selections})
