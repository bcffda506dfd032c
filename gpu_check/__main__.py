"""Builds the CUDA kernels, checks them through their XLA handler under JAX, and times them."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs memory too.

import jax

from benchmarks import report
from gpu_check import benchmark, build, checks, jax_ops

SANITIZER_SECONDS = 100


def under_sanitizer(library: Path, emulate: bool, tool: str) -> None:
    command = [sys.executable, "-m", "gpu_check", "--recheck", str(library)]
    if emulate:  # Which has sanitizers of its own, in tests/cc.
        command.append("--emulate")
    elif sanitizer := build.find_sanitizer():
        command = [
            sanitizer,
            f"--tool={tool}",
            "--kernel-name=kns=keras_scan",
            "--error-exitcode=1",
            "--report-api-errors=no",
            *command,
        ]
    else:
        raise FileNotFoundError("compute-sanitizer is not on PATH or in the toolkit")
    # A pool of memory would hide an access beyond a buffer.
    environment = os.environ | {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
    subprocess.run(command, cwd=build.ROOT, env=environment, check=True, timeout=SANITIZER_SECONDS)


def passes(name: str, stage: Callable[[], object]) -> bool:
    """A failure does not stop the run, so that one visit to a GPU shows all that it can."""
    start = time.monotonic()
    try:
        stage()
    except Exception:
        traceback.print_exc()
        print(f"FAILED  {name}", flush=True)
        return False
    print(f"ok      {name} ({time.monotonic() - start:.0f} s)", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser("python -m gpu_check", description=__doc__)
    parser.add_argument(
        "--emulate", action="store_true", help="run at small sizes on the CPU emulator"
    )
    parser.add_argument(
        "--recheck", type=Path, help="run only the quick checks, on this built library"
    )
    options = parser.parse_args()
    emulate = options.emulate
    jax.config.update("jax_enable_x64", True)
    if emulate:
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() != "gpu":
        sys.exit("JAX sees no GPU. Install jax[cuda12], or pass --emulate.")

    if options.recheck:
        jax_ops.register(options.recheck, emulate)
        for check in checks.UNDER_SANITIZER:
            check(True)
        return

    with tempfile.TemporaryDirectory() as folder:
        print("Compiling the kernels", flush=True)
        library = build.build(Path(folder), emulate)
        jax_ops.register(library, emulate)
        stages: dict[str, Callable[[], object]] = {
            check.__name__: partial(check, emulate) for check in checks.ALL
        }
        stages["benchmark"] = lambda: print(report.tables(benchmark.run(emulate)))
        for tool in ["no sanitizer"] if emulate else ["memcheck", "racecheck"]:
            stages[f"a second process, with {tool}"] = partial(
                under_sanitizer, library, emulate, tool
            )
        failures = sum(not passes(name, stage) for name, stage in stages.items())
    print(f"{len(stages) - failures} passed, {failures} failed")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
