"""All that can be shown about the GPU path without a GPU."""

import ctypes
import re
import subprocess
import warnings
from pathlib import Path
from unittest import mock

import keras
import pytest
import tensorflow as tf

import keras_layers as kl
import tf_ops
from _keras_scan.installed import BUILD, kernels
from tests import modes
from tests.layers.catalogue import every_layer_model
from tests.project.registries import float_ops_without_gpu_kernels, kernels_of
from tests.support import (
    ROOT,
    assert_equal,
    needs_cuda_build,
    needs_native_build,
    op_types,
)
from tf_ops._dispatch import choice
from tf_ops._tensorflow import devices, library


@needs_cuda_build
@pytest.mark.parametrize("device", ["GPU", "XLA_GPU_JIT"])
@pytest.mark.parametrize("op", modes.OPS)
def test_every_op_has_a_gpu_kernel_for_all_types_and_no_host_memory(op, device):
    (kernel,) = kernels_of(op, device)
    assert not kernel.constraint
    assert not kernel.host_memory_arg


def has_handler(name, platform):
    class View(ctypes.Structure):  # std::string_view
        _fields_ = (("size", ctypes.c_size_t), ("data", ctypes.c_char_p))

    framework = ctypes.CDLL(str(Path(tf.__file__).with_name("libtensorflow_framework.so.2")))
    find = framework._ZN3xla3ffi11FindHandlerESt17basic_string_viewIcSt11char_traitsIcEES4_
    result = (ctypes.c_uint64 * 64)()  # An absl::StatusOr, whose first word is 1 for OK.
    find(result, View(len(name), name.encode()), View(len(platform), platform.encode()))
    return result[0] == 1


@needs_cuda_build
@pytest.mark.parametrize("op", modes.OPS)
def test_every_op_has_a_cuda_handler(op):
    """One handler takes buffers of any type; gpu_check runs each type through it."""
    assert has_handler(op.replace(">", ""), "CUDA")
    assert not has_handler(op.replace(">", ""), "ROCM")


def dynamic_symbols(path, *options):
    listing = subprocess.check_output(["nm", "-D", *options, path], text=True)
    return [line.split()[-1] for line in listing.splitlines()]


@needs_cuda_build
def test_no_cuda_runtime_symbol_binds_to_tensorflow():
    names = [*dynamic_symbols(kernels().path), *dynamic_symbols(library.BINDING)]
    assert [name for name in names if re.match(r"_*cu(da)?[A-Z]", name)] == []


@needs_native_build
def test_the_binding_asks_for_nothing_that_tensorflow_cpu_is_known_to_lack():
    of_tensorflow = [
        name for name in dynamic_symbols(library.BINDING) if name.endswith("@tensorflow")
    ]
    standard_library_or_c_api = r"_ZN?K?S[st]|XLA_FFI_"
    assert of_tensorflow
    assert [name for name in of_tensorflow if re.match(standard_library_or_c_api, name)] == []


@needs_cuda_build
def test_the_kernels_export_their_c_interface_alone_and_the_binding_nothing():
    declared = re.findall(r"(KerasScan\w+)\(", (ROOT / "cc/capi/keras_scan.h").read_text())
    assert sorted(dynamic_symbols(kernels().path, "--defined-only")) == sorted(declared)
    assert dynamic_symbols(library.BINDING, "--defined-only") == []


@needs_cuda_build
def test_a_ragged_training_step_needs_only_ops_with_gpu_kernels():
    model = every_layer_model(ragged=True)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = kl.RaggedLoss("mse")(x, kl.ToPadded()(x * model(x)[0, 0]))
        return tape.gradient(loss, model.trainable_weights)

    traced = step.get_concrete_function(tf.RaggedTensorSpec([None, None, 4], ragged_rank=1))
    assert float_ops_without_gpu_kernels(traced.graph) == set()
    assert not {op for op in op_types(traced) if op.startswith("Ragged") or "Bincount" in op}
    stock = tf.function(lambda x: x.to_tensor()).get_concrete_function(
        tf.RaggedTensorSpec([None, None])
    )
    assert float_ops_without_gpu_kernels(stock.graph) == {"RaggedTensorToTensor"}


def test_the_emulated_kernels_are_the_ones_that_the_label_selects():
    """Only the GPU kernels let bad row splits pass."""
    x = tf.RaggedTensor.from_row_splits(tf.ones(3), tf.constant([0, 9], tf.int64), validate=False)
    assert modes.emulated_gpu(lambda x: tf_ops.cumsum(x, 1).values)(x).shape == [3]


@pytest.fixture
def unserved_gpu():
    """A GPU beside a build without CUDA. tests/stand_in has one on which the launch fails."""
    with (
        mock.patch.dict(BUILD, cuda=None),
        mock.patch.object(devices, "gpu_of_new_ops", return_value=0),
    ):
        yield
    choice._warn_of_unserved_gpu.cache_clear()


@needs_native_build
def test_an_unserved_gpu_gets_the_portable_forms_and_one_warning(unserved_gpu):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_equal(tf_ops.cummax([1.0, 3, 2]), [1, 3, 3])
        traced = tf.function(tf_ops.cumsum).get_concrete_function(tf.ones(3))
    assert not op_types(traced) & set(modes.OPS)
    assert sum("KERAS_SCAN_CUDA=1" in str(warning.message) for warning in caught) == 1


@needs_native_build
@pytest.mark.filterwarnings("ignore:keras-scan cannot use this GPU")
def test_that_choice_reaches_neither_our_export_nor_tensorflows(unserved_gpu, tmp_path):
    model = keras.Sequential([keras.Input((3,)), kl.CumSum()])
    model.predict(tf.ones([1, 3]))
    module = tf.Module()
    module.serve = tf.function(tf_ops.cumsum, input_signature=[tf.TensorSpec([3])])
    kl.export_saved_model(model, tmp_path / "ours")
    tf.saved_model.save(module, tmp_path / "tensorflow")
    for name in ("ours", "tensorflow"):
        assert b"KerasScan>Scan" in (tmp_path / name / "saved_model.pb").read_bytes()
