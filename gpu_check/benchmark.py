"""Times the kernels beside a device copy, CUB, JAX and PyTorch, on tensors of 256 MiB."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import report, timing
from benchmarks.timing import FLOOR, OURS, Case
from gpu_check import cells, jax_ops, mixers, workloads
from gpu_check.workloads import Layout, Workload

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


def _compiled(workload: Workload) -> Burst:
    return Burst(jax.jit(workload.function), *workload.inputs)


def _milliseconds(bursts: dict[str, Burst], emulate: bool) -> dict[str, float]:
    times = timing.median_milliseconds(dict(bursts), rounds=1 if emulate else 2)
    return {name: times[name] / burst.calls for name, burst in bursts.items()}


def _size(emulate: bool) -> int:
    return 2**14 if emulate else 2**26


def bandwidth(emulate: bool) -> None:
    """Prints the bytes that each op must move over its time, as a share of a copy's."""
    size = _size(emulate)
    x = workloads.values((1, size))[0]
    copy = Burst(jax.jit(jnp.copy), x)
    rate = 2 * x.nbytes / _milliseconds({FLOOR: copy}, emulate)[FLOOR] / 1e9
    print(f"A device-to-device copy moves {rate:.2f} TB/s, reads and writes together.")

    def print_row(name: str, columns: dict[str, Workload], with_heading: bool) -> None:
        if with_heading:
            print(f"\n| % of a copy | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        bursts = {FLOOR: copy} | {column: _compiled(work) for column, work in columns.items()}
        times = _milliseconds(bursts, emulate)
        shares = [
            work.moved_bytes / times[column] / (2 * x.nbytes / times[FLOOR])
            for column, work in columns.items()
        ]
        print(f"| {name} | {' | '.join(f'{100 * share:.0f}' for share in shares)} |", flush=True)

    kinds = ["sum", "prod", "max", "logsumexp", "recurrence"]
    for dtype, elements, chosen in [("float32", size, kinds), ("bfloat16", 2 * size, kinds[::4])]:
        for number, layout in enumerate(workloads.layouts(elements)[:: 4 if emulate else 1]):
            columns = {kind: workloads.scan(kind, layout, dtype) for kind in chosen}
            for kind in chosen[1:]:  # The gradient of a sum is a sum.
                columns[f"{kind} gradient"] = workloads.scan(kind, layout, dtype, gradient=True)
            print_row(f"{dtype} {layout.shape}, {layout.name}", columns, number == 0)

    for number, (name, case) in enumerate(workloads.selections(size).items()):
        columns = {
            "selection": workloads.selection(*case),
            "gradient": workloads.selection(*case, gradient=True),
        }
        print_row(f"float32 {case[0]}, {name}", columns, number == 0)


def mixer_speed(emulate: bool) -> None:
    """Prints the times of the matrix recurrences and the convolution."""
    print("| float32 | Forwards, ms | With gradients, ms | Forwards, billion elements a second |")
    print("|---|--:|--:|--:|")
    for name, elements, functions, given in mixers.timed(emulate):
        bursts = {str(i): Burst(jax.jit(function), given) for i, function in enumerate(functions)}
        forwards, both = _milliseconds(bursts, emulate).values()
        print(
            f"| {name} | {forwards:.3g} | {both:.3g} | {elements / forwards / 1e6:.0f} |",
            flush=True,
        )


def peers(emulate: bool) -> None:
    """Prints our times beside those of the libraries that have the same op."""
    rows = []
    for name, bursts in _contests(emulate):
        timing.check_agreement(Case(name, dict(bursts)))
        rows.append(report.Row("float32", "peers", name, "ms", _milliseconds(bursts, emulate)))
    print(report.tables(rows))


def _contests(emulate: bool) -> Iterator[tuple[str, dict[str, Burst]]]:
    size = _size(emulate)
    dense = [layout for layout in workloads.layouts(size) if not layout.borders]
    for layout in dense[:: 4 if emulate else 1]:
        yield _scan_contest("sum", layout, emulate)
    for kind in ["prod", "max", "logsumexp", "recurrence"]:
        for layout in dense[1:2] if emulate else [dense[1], dense[-2]]:
            yield _scan_contest(kind, layout, emulate)
    for name, case in workloads.selections(size).items():
        ours = workloads.selection(*case)
        bursts = {
            OURS: _compiled(ours),
            "JAX": Burst(jax.jit(lambda x, indices: x[:, indices]), *ours.inputs),
        }
        yield name, bursts | _in_torch(lambda x, i: x.index_select(1, i), ours.inputs, emulate)
    for name, step, inputs, with_cudnn in cells.contests(emulate):
        yield (
            name,
            {OURS: Burst(jax.jit(step), *inputs)} | _in_torch(with_cudnn, inputs[:1], emulate),
        )


def _scan_contest(kind: str, layout: Layout, emulate: bool) -> tuple[str, dict[str, Burst]]:
    ours = workloads.scan(kind, layout)
    bursts = {OURS: _compiled(ours), "JAX": Burst(jax.jit(jax_ops.STOCK[kind]), *ours.inputs)}
    if kind in _TORCH:
        bursts |= _in_torch(_TORCH[kind], ours.inputs, emulate)
    if kind == "sum" and layout.shape[0] == 1 and not emulate:
        bursts["CUB"] = Burst(jax.jit(jax_ops.cub_sum), *ours.inputs)
    return f"{kind} {layout.shape}", bursts


_TORCH: dict[str, Callable[[Any], Any]] = {
    "sum": lambda x: x.cumsum(1),
    "prod": lambda x: x.cumprod(1),
    "max": lambda x: x.cummax(1).values,
    "logsumexp": lambda x: x.logcumsumexp(1),
}


def _in_torch(function: Callable[..., Any], inputs: list[Any], emulate: bool) -> dict[str, Burst]:
    torch = timing.if_installed("torch")
    if torch is None or not (emulate or torch.cuda.is_available()):
        return {}
    tensors = [torch.tensor(np.asarray(x), device="cpu" if emulate else "cuda") for x in inputs]
    return {
        "PyTorch": Burst(function, *tensors, wait=lambda _: emulate or torch.cuda.synchronize())
    }
