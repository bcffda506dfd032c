"""Times calls on a GPU, in JAX and in PyTorch."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax

from benchmarks import timing

# Calls are queued in bursts of about this long, so that the GPU does not wait for Python.
BURST_SECONDS = 0.008


class Burst:
    """Queues calls of a function and waits for the last."""

    def __init__(
        self,
        function: Callable[..., Any],
        *inputs: Any,
        wait: Callable[[Any], Any] = jax.block_until_ready,
    ) -> None:
        self._call, self._wait, self.calls = functools.partial(function, *inputs), wait, 1
        self()  # Compiles.
        start = time.perf_counter()
        self()
        self.calls = max(1, round(BURST_SECONDS / (time.perf_counter() - start)))

    def __call__(self) -> Any:
        for _ in range(self.calls):
            result = self._call()
        self._wait(result)
        return result


def compiled(function: Callable[..., Any], *inputs: Any) -> Burst:
    return Burst(jax.jit(function), *inputs)


def in_torch(
    name: str, prepare: Callable[..., Callable[[], Any]], inputs: list[Any], emulate: bool
) -> dict[str, Burst]:
    """That peer, or none without PyTorch. `prepare` takes the input tensors, untimed."""
    torch = timing.if_installed("torch")
    if torch is None or not (emulate or torch.cuda.is_available()):
        return {}
    tensors = [torch.tensor(jax.device_get(x), device="cpu" if emulate else "cuda") for x in inputs]
    return {name: Burst(prepare(*tensors), wait=lambda _: emulate or torch.cuda.synchronize())}


def milliseconds(bursts: dict[str, Burst], emulate: bool) -> dict[str, float]:
    """Of one call."""
    times = timing.median_milliseconds(dict(bursts), rounds=1 if emulate else 2)
    return {name: times[name] / burst.calls for name, burst in bursts.items()}
