"""The kernels' library, through its C interface. tests/cc/capi_test.c also runs a call."""

import numpy as np
import pytest

from _keras_scan.capi import ArraySpec
from _keras_scan.installed import kernels
from tests.support import needs_native_build, run, run_python

pytestmark = needs_native_build

X = ArraySpec((2, 5, 3), np.dtype("float16"))


@pytest.mark.thorough  # For the build with CUDA.
def test_it_needs_no_framework():
    assert "tensorflow" not in run("readelf", "--dynamic", kernels().path)
    code = """
        import sys
        sys.modules.update(tensorflow=None, keras=None, jax=None)
        from _keras_scan.installed import kernels
        print(*kernels().specs)
    """
    assert "CellScan" in run_python(code).split()


def test_a_plan_has_the_shape_and_type_of_each_result():
    state = ArraySpec((2, 3), np.dtype("float32"))
    plan = kernels().plan("IndexedScan", {"axis": 1, "num_initial_states": 1}, [X, state])
    assert plan.results == [X, (X.shape, np.int64)]
    plan = kernels().plan("ScanGradV2", {"axis": -2, "num_initial_states": 1}, [X, X, X, state])
    assert plan.results == [X, state]


@pytest.mark.parametrize(
    ("op", "attributes", "operands", "message"),
    [
        ("Median", {}, [X], "Received: op=Median"),
        ("Scan", {"window": 3}, [X], "no attribute window"),
        ("Scan", {"axis": "last"}, [X], "axis must be a number. Received: last"),
        ("Scan", {"combiner": 1}, [X], "combiner must be a string"),
        ("Scan", {"combiner": "median"}, [X], "combiner must be one of sum, "),
        ("Scan", {}, [X._replace(dtype=np.dtype("uint8"))], "x must be floating-point, int32 or"),
        ("Scan", {}, [], "do not describe its 0 operands"),
    ],
)
def test_a_call_that_does_not_fit_its_spec_is_refused(op, attributes, operands, message):
    with pytest.raises(ValueError, match=message):
        kernels().plan(op, attributes, operands)


def test_a_target_that_was_not_built_names_the_remedy():
    with pytest.raises(ValueError, match=r"Received: 'RVV'.*KERAS_SCAN_SIMD_TARGETS=all"):
        kernels().use_simd_target("RVV")
