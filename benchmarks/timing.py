"""Times contenders against each other, within one run. Needs only NumPy."""

import ctypes
import importlib.util
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

OURS, FLOOR, BARE = "keras-scan", "floor", "bare loop"
Contenders = dict[str, Callable[[], Any]]

SECONDS_A_TURN = 0.03


class Case(NamedTuple):
    name: str
    contenders: Contenders
    # How far a contender may be from ours, relative to the largest value. None if they differ by
    # design, as whole models do.
    tolerance: float | None = 2e-3
    measures_memory: bool = False
    rounds: int = 5


def if_installed(peer: str) -> Any:
    """The peer's module, or None."""
    return importlib.util.find_spec(peer) and importlib.import_module(peer)


def median_milliseconds(contenders: Contenders, rounds: int = 5) -> dict[str, float]:
    """Contenders take turns, so that drift in the machine's speed reaches all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            # Untimed, while the last contender's threads stop spinning and its data leaves the
            # cache. That is nothing to a call that takes long anyway.
            if not samples[name] or samples[name][-1] < 0.1:
                _repeat(run, SECONDS_A_TURN / 2)
            samples[name] += _repeat(run, SECONDS_A_TURN)
    return {name: 1000 * statistics.median(seconds) for name, seconds in samples.items()}


def _repeat(run: Callable[[], Any], duration: float) -> list[float]:
    seconds: list[float] = []
    deadline = time.perf_counter() + duration
    while not seconds or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return seconds


def check_agreement(case: Case) -> None:
    """Raises unless every contender but the floor computes what ours does."""
    if case.tolerance is None:
        return
    ours = _arrays(case.contenders[OURS]())
    for name, run in case.contenders.items():
        if name in (OURS, FLOOR):
            continue
        for mine, theirs in zip(ours, _arrays(run()), strict=True):
            gap = np.abs(mine - theirs).max() if mine.shape == theirs.shape else np.inf
            if not gap <= case.tolerance * np.abs(mine).max():
                raise AssertionError(f"{case.name}: {name} differs from {OURS} by {gap}")


def _arrays(result: Any) -> list[np.ndarray]:
    parts = result if isinstance(result, list | tuple) else [result]
    return [np.asarray(part.detach().cpu() if hasattr(part, "detach") else part) for part in parts]


def peak_mebibytes(run: Callable[[], Any]) -> float:
    """How far a call raises the process's resident memory, with its result."""
    run()
    time.sleep(0.1)  # JAX frees its buffers in the background.
    ctypes.CDLL(None).malloc_trim(0)  # Or the call would reuse freed pages, unseen.
    with open("/proc/self/clear_refs", "w") as control:
        control.write("5")  # Resets the high-water mark.
    before = _high_water_kibibytes()
    result = run()
    peak = _high_water_kibibytes()
    del result
    return (peak - before) / 1024


def _high_water_kibibytes() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
