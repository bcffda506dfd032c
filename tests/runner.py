"""Runs each file of tests in a new process, several at once.

    python -m tests.runner FILE_OR_FOLDER... [PYTEST'S OPTIONS]

TensorFlow keeps every graph that has a custom gradient, and XLA every program, so a process that
ran the whole suite would grow to many gigabytes. Each is forked from one that has imported
TensorFlow and run nothing, so it starts at once.
"""

import itertools
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

WORKERS = min(os.cpu_count(), 4)  # Each may take 3 GB.
PASSING = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


def run_pytest(arguments, log):
    with open(log, "w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    sys.exit(pytest.main(["-q", *arguments]))


def status_of(path, options):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        arguments = [str(path), f"--basetemp={folder}/tests", *options]
        process = multiprocessing.Process(target=run_pytest, args=(arguments, log))
        process.start()
        process.join()
        lines = log.read_text(errors="replace").splitlines()
    if process.exitcode == pytest.ExitCode.OK:
        skips = [line for line in lines if line.startswith("SKIPPED")]
        print("\n".join([f"{path}: {lines[-1]}", *skips]), flush=True)
    elif process.exitcode not in PASSING:
        print("\n".join([f"{path} failed, with status {process.exitcode}:", *lines]), flush=True)
    return process.exitcode


def main(arguments):
    roots = list(map(Path, itertools.takewhile(os.path.exists, arguments)))
    options = arguments[len(roots) :]
    paths = [path for root in roots for path in sorted(root.rglob("test_*.py")) or [root]]
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["tests.overheads", "tensorflow", "keras"])
    with ThreadPoolExecutor(WORKERS) as pool:
        statuses = list(pool.map(status_of, paths, itertools.repeat(options)))
    if failed := [
        str(p) for p, status in zip(paths, statuses, strict=True) if status not in PASSING
    ]:
        sys.exit(f"Tests failed in {', '.join(failed)}")
    if pytest.ExitCode.OK not in statuses:
        sys.exit("No test ran.")


if __name__ == "__main__":
    main(sys.argv[1:])
