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

from bazel.launcher import ROOT
from gpu_check import benchmark, build, checks, jax_ops

SANITIZER_SECONDS = 280


def under_sanitizer(tool: str, emulate: bool) -> None:
    command = [sys.executable, "-m", "gpu_check", "--recheck", str(jax_ops.library_path())]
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
    subprocess.run(command, cwd=ROOT, env=environment, check=True, timeout=SANITIZER_SECONDS)


def stages(emulate: bool) -> dict[str, Callable[[bool], None]]:
    """Values come first, then the sanitizers, then speed. Each stage takes `emulate`."""
    found: dict[str, Callable[[bool], None]] = {check.__name__: check for check in checks.ALL}
    if not emulate:
        found["cuda_graphs"] = checks.cuda_graphs
    for tool in ["second_process"] if emulate else ["memcheck", "racecheck"]:
        found[tool] = partial(under_sanitizer, tool)
    timings = (benchmark.bandwidth, benchmark.mixer_speed, benchmark.peers)
    return found | {stage.__name__: stage for stage in timings}


def passes(name: str, stage: Callable[[], None]) -> bool:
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
    parser.add_argument("--list", action="store_true", help="name the stages, and run none")
    parser.add_argument("--only", nargs="+", metavar="STAGE", help="run only these stages")
    parser.add_argument(
        "--emulate", action="store_true", help="run at small sizes on the CPU emulator"
    )
    parser.add_argument(
        "--recheck", type=Path, help="run only the quick checks, on this built library"
    )
    options = parser.parse_args()
    emulate = options.emulate
    chosen = stages(emulate)
    if unknown := [name for name in options.only or [] if name not in chosen]:
        parser.error(f"the stages are {', '.join(chosen)}. Received: {', '.join(unknown)}")
    chosen = {name: chosen[name] for name in chosen if name in (options.only or chosen)}
    if options.list:
        print(*chosen, sep="\n")
        return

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

    device = "the emulator, whose times mean nothing" if emulate else jax.devices()[0].device_kind
    with tempfile.TemporaryDirectory() as folder:
        print(f"Compiling the kernels for {device}", flush=True)
        jax_ops.register(build.build(Path(folder), emulate), emulate)
        failures = sum(not passes(name, partial(stage, emulate)) for name, stage in chosen.items())
    print(f"{len(chosen) - failures} passed, {failures} failed")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
