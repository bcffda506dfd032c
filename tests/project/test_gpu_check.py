"""`python -m gpu_check`, on the emulator."""

import sys
import time

import pytest

from gpu_check import runner
from tests.support import needs_native_build, run

pytestmark = pytest.mark.thorough


@needs_native_build
def test_the_short_run_passes_and_a_second_command_compiles_nothing(tmp_path):
    pytest.importorskip("jax")
    command = [sys.executable, "-m", "gpu_check", "--emulate", "--report", tmp_path / "report.md"]
    printed = run(*command)
    assert printed.endswith("16 passed, 0 failed, 0 skipped\n")
    assert "| LSTM of 150, 2 uneven rows" in printed

    # On the emulator, the other long stages are the short ones again.
    long = [name for name in run(*command, "--list").split() if "/" not in name]
    later = run(*command, "--only", *long[long.index("precision_and_repeatability") :])
    assert "Compiled 0 of" in later and later.endswith("6 passed, 0 failed, 0 skipped\n")
    assert (tmp_path / "report.md").read_text() == printed + later


def test_the_report_is_written_as_it_goes_and_names_what_is_left(tmp_path):
    report = tmp_path / "report.md"
    stages = {
        "wrong": lambda: 1 / 0,
        "reads": lambda: print("FAILED  wrong" in report.read_text()),
        "slow": lambda: time.sleep(600),
        "last": lambda: None,
    }
    with runner.reporting_to(report):
        assert not runner.run(stages, seconds=3)
    lines = report.read_text().splitlines()
    assert "ZeroDivisionError: division by zero" in lines and "True" in lines
    assert lines[-2].endswith("--only slow last") and lines[-1] == "1 passed, 1 failed, 2 skipped"
