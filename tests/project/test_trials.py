"""The trials of a GPU's first use, with the CUDA kernels on the emulator."""

import ctypes
import functools
import itertools
import re
import warnings
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
import tf_ops
from _keras_scan.capi import Library
from _keras_scan.installed import BUILD
from gpu_check.machine_code import short_names
from tests.support import (
    assert_close,
    bazel_output,
    needs_cuda_build,
    needs_native_build,
    op_types,
    run,
)
from tf_ops._dispatch import choice, trial
from tf_ops._tensorflow import devices

pytestmark = [pytest.mark.thorough, needs_native_build]

Saboteur = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)
OF_EACH_FAMILY = [
    "CellScan",
    "CausalConv",
    "ChainPartition",
    "CtcLoss",
    "DeltaRule",
    "Gate",
    "LinearRecurrence",
    "Scan",
    "SelectChannels",
]


@functools.cache
def emulated_library():
    """It, and the symbol at each address."""
    path = bazel_output("tests/emulator/emulated_trials.so")
    loaded = Library(path)
    listing = re.findall(r"^(\w+) [tTW] (\w+)$", run("nm", path), re.MULTILINE)
    offsets = {symbol: int(offset, 16) for offset, symbol in listing}
    start = ctypes.cast(loaded.functions.Emulate, ctypes.c_void_p).value - offsets["Emulate"]
    return loaded, {start + offset: symbol for symbol, offset in offsets.items()}


class EmulatedGpu:
    """Of a kind that has had no trial. The kernel named `broken` does nothing."""

    numbers = itertools.count()

    def __init__(self, is_t4=False, broken=None, free_bytes=40_000_000):
        self.library, symbols = emulated_library()
        self.number, self.launched = next(self.numbers), []
        name_at = functools.cache(lambda address: short_names([symbols[address]])[0])

        def is_broken(address):
            self.launched.append(name_at(address))
            return self.launched[-1] == broken

        self.saboteur = Saboteur(is_broken)
        self.library.functions.Emulate(is_t4, ctypes.c_size_t(free_bytes), self.saboteur)

    def verdict(self, op):
        return self.library.probe_gpu(op, self.number)


@functools.cache
def kernels_of_passing_trials():
    h100 = EmulatedGpu()
    assert [h100.verdict(op) for op in OF_EACH_FAMILY] == [None] * len(OF_EACH_FAMILY)
    t4 = EmulatedGpu(is_t4=True)  # Only its scans have other kernels.
    assert [t4.verdict(op) for op in ("LinearRecurrence", "Scan")] == [None] * 2
    return {*h100.launched, *t4.launched}


def test_right_kernels_pass_and_every_one_is_launched():
    launched = kernels_of_passing_trials()
    if BUILD["cuda"] is None:
        pytest.skip("no CUDA toolkit, whose report lists the kernels")
    report = bazel_output("tests/ptxas.txt").read_text()
    compiled = set(short_names(sorted(set(re.findall(r"entry function '(\w+)'", report)))))
    # A gradient's elements have at least 2 bytes, so no call launches these.
    unreachable = {name for name in compiled if re.match(r"Gather<unsigned char, .*Uses>", name)}
    assert compiled - launched == unreachable


def test_a_family_is_tried_once_on_a_kind_of_gpu():
    gpu = EmulatedGpu()
    assert gpu.verdict("CausalConv") is None
    launches = len(gpu.launched)
    assert gpu.verdict("CausalConvGrad") is None
    assert len(gpu.launched) == launches > 0


def test_a_lack_of_memory_is_named_and_not_held_against_the_gpu():
    full = EmulatedGpu(free_bytes=100)
    assert re.search("out of memory.*set_memory_growth", full.verdict("CausalConv"))
    freed = EmulatedGpu()
    freed.number = full.number
    assert freed.verdict("CausalConv") is None


@pytest.mark.parametrize(
    ("kernel", "op", "place"),
    [
        ("RunNarrowCell<CellPass<Gru, false>, double>", "CellScan", "y of CellScan on float64"),
        ("PackWeights<float>", "CellScan", r"y of CellScan on float32, projected\[17, 1, 43\]"),
        ("RunWideCell<CellPass<SimpleRnn, true>, float>", "CellScan", "of CellScanGrad"),
        ("SumColumns<double, float, float>", "CausalConv", "d_kernel of CausalConvGrad"),
        ("Add<float>", "DeltaRule", "d_q of MatrixRecurrenceGrad"),
        ("SumColumns<double, float, float>", "Gate", "d_skip of GateGrad"),
        ("MarkRows", "Scan", "y of ScanV2 on float32"),
        ("MarkChanges<int>", "LinearRecurrence", "h of LinearRecurrenceV2 on float32"),
        ("SumChunks<BFloat16>", "SelectChannels", "dx of SelectChannelsGrad on bfloat16"),
    ],
)
def test_a_broken_kernel_fails_its_family(kernel, op, place):
    cause = EmulatedGpu(broken=kernel).verdict(op)
    assert re.search(f"on Emulator .* gave a wrong result. In .*{place}.* the CPU's is", cause)
    assert "report this message" in cause


@needs_cuda_build
def test_that_family_alone_gets_its_portable_form_with_one_warning():
    gpu = EmulatedGpu(broken="RunWideCell<CellPass<SimpleRnn, true>, float>")
    layer, x = kl.RaggedScan(keras.layers.GRUCell(3)), tf.random.normal([2, 4, 5])
    expected = keras.layers.RNN(layer.step, return_sequences=True)(x)
    with (
        mock.patch.object(trial, "kernels", return_value=gpu.library),
        mock.patch.object(devices, "gpu_of_new_ops", return_value=gpu.number),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        assert_close(layer(x), expected)
        selected = tf.function(lambda x: tf_ops.select_channels(layer(x), [2, 0], axis=2))
        types = op_types(selected.get_concrete_function(x))
    choice._warn_of_unserved_gpu.cache_clear()
    assert {op for op in types if op.startswith("KerasScan")} == {"KerasScan>SelectChannels"}
    assert_close(selected(x), np.asarray(expected)[..., [2, 0]])
    (warning,) = (str(w.message) for w in caught if w.category is RuntimeWarning)
    assert "portable forms" in warning and "CellScanGrad" in warning and "self_check" in warning
