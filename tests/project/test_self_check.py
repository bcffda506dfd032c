"""The self-check without a GPU. tests/stand_in shows that it fails a GPU that is wrong."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from keras_layers import self_check
from keras_layers._self_check import ops
from keras_layers._self_check.comparison import relative_error
from tests import modes


def test_without_a_gpu_it_says_so(capsys):
    with mock.patch.object(tf.config, "list_logical_devices", return_value=[]):
        assert self_check.main([]) == 1
    report = capsys.readouterr().out
    assert "sees no GPU, so nothing was checked" in report
    assert tf_ops.build_info()["version"] in report


@pytest.mark.thorough
def test_a_device_that_is_right_passes(capsys):
    assert self_check._compare_with("CPU") == 0
    assert capsys.readouterr().out.endswith(f"\n{len(ops.OPS) + 4} passed, 0 failed\n")


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", [name for name, op in ops.OPS.items() if op.layouts is not ops.FEW_ROWS]
)
def test_its_tolerances_admit_the_emulated_gpu_kernels(name):
    for comparison in ops.comparisons(ops.OPS[name]):
        expected = comparison.compute(False)
        actual = modes.emulated_gpu(lambda compute=comparison.compute: compute(False))()
        for part in expected:
            error = relative_error(actual[part].numpy(), expected[part].numpy())
            assert error <= comparison.tolerance, (comparison.name, part)
            assert np.isfinite(np.complex128(expected[part])).mean() > 0.8


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([np.nan, 1], [1, 1]), ([0, 1], [-np.inf, 1]), ([1e-3], [0.0]), ([2**62 + 1], [2**62])],
)
def test_no_difference_goes_unseen(actual, expected):
    assert relative_error(np.array(actual), np.array(expected)) != 0
    assert relative_error(np.array(expected), np.array(expected)) == 0
