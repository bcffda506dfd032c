"""What first use costs a GPU, and what a user is told if the kernels do not start, or are wrong."""

import subprocess
import sys
import textwrap

import pytest

from _keras_scan import installed
from keras_layers import self_check
from keras_layers._self_check.ops import OPS
from tests.support import ROOT, run_python


def in_new_process(code, **environment):
    """With this copy of the kernels, which runs on the stand-in, and the default allocator."""
    start = f"import sys; sys.path.insert(0, {str(installed.FOLDER.parent)!r})\n"
    return run_python(start + textwrap.dedent(code), TF_GPU_ALLOCATOR="", **environment)


def test_first_use_tries_only_what_is_used_and_leaves_memory_and_its_settings_alone():
    in_new_process("""
        import tensorflow as tf, keras_layers, tf_ops
        from tests.stand_in.events import recording, reserved_bytes
        from tf_ops._dispatch import choice

        assert choice.is_native("CausalConv")
        assert reserved_bytes(0) == reserved_bytes(1) == 0
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)

        with recording() as events, tf.device("CPU"):
            tf_ops.select_channels([1.0, 2], [1])
        assert not events.trials
        with recording() as events, tf.device("GPU:1"):
            tf.function(lambda x: tf_ops.select_channels(x, [1]))(tf.ones(2))
        assert events.trials == {(f"KerasScan>SelectChannels{s}", 1) for s in ("", "Grad")}
        assert 0 < reserved_bytes(1) < 2**27
        with recording() as events:  # The other GPU is of the same kind.
            tf_ops.select_channels([1.0, 2], [1])
        assert events.launches["KerasScan>SelectChannels"] and not events.trials
    """)


def test_by_default_tensorflow_takes_the_memory_of_the_gpu_that_is_used_and_of_no_other():
    in_new_process("""
        import tensorflow as tf, tf_ops
        from tests.stand_in.events import reserved_bytes

        tf_ops.cumsum([1.0, 2])
        assert reserved_bytes(0) > 2**32 and reserved_bytes(1) == 0
    """)


@pytest.mark.parametrize(
    ("setting", "device", "tried"),
    [
        ("tf.config.set_visible_devices(gpus[1], 'GPU')", None, 1),
        ("tf.config.set_visible_devices(gpus[::-1], 'GPU')", None, 0),
        ("tf.config.set_logical_device_configuration(gpus[0], [half, half])", "GPU:1", 0),
    ],
)
def test_the_trial_is_on_the_gpu_that_tensorflow_means(setting, device, tried):
    in_new_process(f"""
        import tensorflow as tf, tf_ops
        from tests.stand_in.events import recording

        gpus = tf.config.list_physical_devices("GPU")
        half = tf.config.LogicalDeviceConfiguration(memory_limit=1024)
        {setting}
        with recording() as events, tf.device({device!r}):
            tf_ops.select_channels([1.0, 2], [1])
        launched = {{gpu for gpu, _ in events.launches["KerasScan>SelectChannels"]}}
        assert {{gpu for _, gpu in events.trials}} == launched == {{{tried}}}
    """)


def test_with_a_wrong_gradient_a_model_trains_in_portable_form_and_its_export_raises(tmp_path):
    code = f"""
        import warnings, keras, pytest, tensorflow as tf, keras_layers as kl
        from tests.stand_in.events import recording

        x = tf.ones([2, 5, 3])
        with recording() as events, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            model = keras.Sequential([keras.Input((5, 3)), kl.CumSum(), kl.MinGRU(3)])
            model.add(kl.ChannelMask(indices=[0, 2]))
            model.compile("sgd", "mse")
            model.fit(x, x[:, 0, :2], verbose=0)
        print(*(warning.message for warning in caught), sep="\\n")
        assert set(events.launches) == {{
            "stock", "KerasScan>SelectChannels", "KerasScan>SelectChannelsGrad"
        }}

        kl.export_saved_model(model, {str(tmp_path)!r})
        served = tf.saved_model.load({str(tmp_path)!r})
        for serve in (served.serve, tf.function(served.serve, jit_compile=True)):
            with pytest.raises(tf.errors.InternalError, match="no other form.*ScanGradV2"):
                serve(x).numpy()
    """
    printed = in_new_process(code, KERAS_SCAN_TEST_BROKEN_OP="ScanGradV2")
    assert printed.count("cannot use this GPU") == 1
    assert "Stand-in (sm_90) gave a wrong result. In dx of ScanGradV2 on float32" in printed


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
