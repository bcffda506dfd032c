"""The benchmark runs and refuses wrong results. No test judges a time."""

import json
import sys

import numpy as np
import pytest

from benchmarks import timing
from tests.support import run


def test_one_case_gives_a_table_json_and_a_plot(tmp_path):
    pytest.importorskip("jax")
    options = ["--sections", "forward", "--settings", "memory reused", "--only", "cummax (1024"]
    printed = run(sys.executable, "-m", "benchmarks", *options, "--out", tmp_path)
    assert "| cummax (1024, 4096) | ms |" in printed
    (row,) = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert {timing.OURS, timing.FLOOR, "JAX", "NumPy"} <= set(row["figures"])
    assert (tmp_path / "forward.png").exists()


@pytest.mark.parametrize("wrong", [[1, 2.1], [1, np.nan], [1]])
def test_a_contender_that_disagrees_stops_the_run(wrong):
    case = timing.Case(
        "sums", {timing.OURS: lambda: np.array([1, 2]), "peer": lambda: np.array(wrong)}
    )
    with pytest.raises(AssertionError, match="peer differs"):
        timing.check_agreement(case)
