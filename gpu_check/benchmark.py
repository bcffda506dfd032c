"""Prints the kernels' times: beside a device copy, beside their peers, and alone."""

import functools
from collections.abc import Callable, Iterable

import jax.numpy as jnp

from benchmarks import timing
from benchmarks.timing import FLOOR, OURS, Case
from gpu_check import mixers, workloads
from gpu_check.bursts import compiled, milliseconds
from gpu_check.contests import Contest
from gpu_check.workloads import Workload
from tests.mixer_reference import values_of


def bandwidth(emulate: bool) -> None:
    """Prints the bytes that each op must move over its time, as a share of a copy's."""
    size = workloads.size(emulate)
    x = workloads.values((1, size))[0]
    copy = compiled(jnp.copy, x)
    rate = 2 * x.nbytes / milliseconds({FLOOR: copy}, emulate)[FLOOR] / 1e9
    print(f"A device-to-device copy moves {rate:.2f} TB/s, reads and writes together.")

    def print_row(name: str, columns: dict[str, Workload], with_heading: bool) -> None:
        if with_heading:
            print(f"\n| % of a copy | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        bursts = {FLOOR: copy} | {
            column: compiled(work.function, *work.inputs) for column, work in columns.items()
        }
        times = milliseconds(bursts, emulate)
        shares = [
            work.moved_bytes / times[column] / (2 * x.nbytes / times[FLOOR])
            for column, work in columns.items()
        ]
        print(f"| {name} | {' | '.join(f'{100 * share:.0f}' for share in shares)} |")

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
    for name, kind, rows, given in mixers.timed(emulate):
        bursts = {
            "forwards": compiled(functools.partial(mixers.ours, kind, rows), given),
            "both": compiled(
                functools.partial(mixers.training_step, mixers.ours, kind, rows), given
            ),
        }
        forwards, both = milliseconds(bursts, emulate).values()
        steps = len(values_of(given))
        elements = steps * given["initial_state"][0].size
        print(f"| {name} | {forwards:.3g} | {both:.3g} | {elements / forwards / 1e6:.0f} |")


def beside_peers(contests: Callable[[bool], Iterable[Contest]], emulate: bool) -> None:
    """Prints each contest as it ends. It raises afterwards if any peer gave other values."""
    print("\n| float32 | Ours, ms | Peer | Its ms | Ours over its |\n|---|--:|---|--:|--:|")
    disagreements = []
    for name, bursts, tolerance in contests(emulate):
        times = milliseconds(bursts, emulate)
        ours = times.pop(OURS)
        for peer, theirs in times.items():
            print(f"| {name} | {ours:.3g} | {peer} | {theirs:.3g} | {ours / theirs:.2f} |")
        if not times:
            print(f"| {name} | {ours:.3g} | None is installed | | |")
        try:
            timing.check_agreement(Case(name, dict(bursts), tolerance))
        except AssertionError as error:
            disagreements.append(str(error))
    print()
    if disagreements:
        raise AssertionError("\n".join(disagreements))
