"""Runs stages, so that a run that fails, is slow or is killed still shows all that it can."""

import contextlib
import faulthandler
import io
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

HANG_SECONDS = 30


class _OutOfTime(BaseException):
    """Not an Exception, so that no stage takes it for a failure of its own."""


class _Tee(io.TextIOBase):
    def __init__(self, *files: TextIO) -> None:
        self._files = files

    def write(self, text: str) -> int:
        for file in self._files:
            print(text, end="", file=file, flush=True)
        return len(text)


@contextlib.contextmanager
def reporting_to(path: Path) -> Iterator[None]:
    """Adds all that is printed to a file, at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as report, contextlib.redirect_stdout(_Tee(sys.stdout, report)):
        yield


def run(stages: dict[str, Callable[[], None]], seconds: float) -> bool:
    """Whether all passed. A limit of 0 seconds is none."""

    def stop(*_: object) -> None:
        raise _OutOfTime

    outcomes = []
    signal.signal(signal.SIGALRM, stop)
    if seconds:  # A wait for a kernel that hangs ignores the alarm.
        faulthandler.dump_traceback_later(seconds + HANG_SECONDS, exit=True, file=2)
    with contextlib.suppress(_OutOfTime):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        for name, stage in stages.items():
            outcomes.append(_passes(name, stage))
        signal.setitimer(signal.ITIMER_REAL, 0)
    faulthandler.cancel_dump_traceback_later()
    if left := list(stages)[len(outcomes) :]:
        print(f"\nOut of time. For the rest: python -m gpu_check --only {' '.join(left)}")
    print(f"{sum(outcomes)} passed, {outcomes.count(False)} failed, {len(left)} skipped")
    return all(outcomes) and not left


def _passes(name: str, stage: Callable[[], None]) -> bool:
    start = time.monotonic()
    try:
        stage()
    except Exception:
        print(f"{traceback.format_exc()}FAILED  {name}")
        return False
    print(f"ok      {name} ({time.monotonic() - start:.0f} s)")
    return True
