"""What a user is told about a GPU on which the kernels do not start, or give wrong results."""

import subprocess
import sys

from keras_layers import self_check
from keras_layers._self_check.ops import OPS
from tests.support import ROOT, run_python


def test_a_failed_trial_launch_gives_one_warning_and_the_portable_forms():
    """In the checkout is the real library, whose CUDA runtime refuses the stand-in's driver."""
    code = """
        import warnings, tensorflow as tf, tf_ops
        from tests.support import op_types
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            for scan in (tf_ops.cumsum, tf_ops.cummax):
                print(op_types(tf.function(scan).get_concrete_function(tf.TensorSpec([3]))))
        print(*(warning.message for warning in caught))
    """
    printed = run_python(code)
    assert "KerasScan>" not in printed
    assert printed.count("cannot use this GPU") == 1
    assert 'failed with "' in printed
    assert "driver version is insufficient" in printed
    assert "Update the driver" in printed


def test_the_self_check_gives_that_cause():
    command = [sys.executable, "-m", "keras_layers.self_check"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert "driver version is insufficient" in result.stdout


def test_the_self_check_fails_kernels_that_compute_nothing(capsys):
    assert self_check.main([]) == 1
    report = capsys.readouterr().out
    assert "compute capability 9.0" in report
    fits = ["fit on padded data", "fit on padded data, with XLA", "fit on ragged data"]
    for name in [*OPS, "fused cells", *fits]:
        assert f"FAILED  {name}:" in report
    assert report.count("AssertionError") == report.count("FAILED"), report
