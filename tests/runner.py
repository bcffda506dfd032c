"""Runs each file of tests in a new process, several at once.

    python -m tests.runner FILE_OR_FOLDER... [PYTEST'S OPTIONS]

TensorFlow keeps every graph that has a custom gradient, and XLA every program, so a process that
ran the whole suite would grow to many gigabytes. Each is forked from one that has imported
TensorFlow and run nothing, so it starts at once.
"""

import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
from multiprocessing.connection import wait
from pathlib import Path

import pytest

WORKERS = min(len(os.sched_getaffinity(0)), 4)  # Each may take 3 GB.
PASSING = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


def run_pytest(path, options, folder):
    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    status = pytest.main(["-q", str(path), f"--basetemp={folder}/tests", *options])
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
    sys.exit(status)


class Job:
    """The tests of one file."""

    def __init__(self, path, options):
        self.path, self._folder = path, tempfile.TemporaryDirectory()
        arguments = path, options, Path(self._folder.name)
        self.process = multiprocessing.Process(target=run_pytest, args=arguments)
        self.process.start()

    def report(self):
        """Waits for them, and returns pytest's status."""
        self.process.join()
        with self._folder as folder:
            lines = Path(folder, "log").read_text(errors="replace").splitlines()
        status = self.process.exitcode
        if status == pytest.ExitCode.OK:
            skips = [line for line in lines if line.startswith("SKIPPED")]
            print(f"{self.path}: {', '.join(lines[-2:])}", *skips, sep="\n", flush=True)
        elif status not in PASSING:
            print(f"{self.path} failed, with status {status}:", *lines, sep="\n", flush=True)
        return status


def statuses_of(paths, options):
    multiprocessing.set_start_method("forkserver")
    if os.environ.get("KERAS_BACKEND") != "jax":  # Its tests run as if there were no TensorFlow.
        multiprocessing.set_forkserver_preload(["tests.overheads", "tensorflow", "keras"])
    waiting, running = list(paths), {}
    while waiting or running:
        while waiting and len(running) < WORKERS:
            job = Job(waiting.pop(0), options)
            running[job.process.sentinel] = job
        for job in map(running.pop, wait(running)):
            yield job.path, job.report()


def main(arguments):
    roots = list(map(Path, itertools.takewhile(os.path.exists, arguments)))
    paths = [path for root in roots for path in sorted(root.rglob("test_*.py")) or [root]]
    statuses = dict(statuses_of(paths, arguments[len(roots) :]))
    if failed := [str(path) for path, status in statuses.items() if status not in PASSING]:
        sys.exit(f"Tests failed in {', '.join(failed)}")
    if pytest.ExitCode.OK not in statuses.values():
        sys.exit("No test ran.")


if __name__ == "__main__":
    main(sys.argv[1:])
