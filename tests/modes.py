"""The ways to run a function of tensors. Each takes the function and returns another."""

import functools
from unittest import mock

import pytest
import tensorflow as tf

import tf_ops
from tests.support import bazel_output, needs_native_build
from tf_ops._mixers import forms
from tf_ops._tensorflow.library import SPECS

ALL = ["eager", "graph", "xla", "portable", "portable_graph", "portable_xla", "emulated_gpu"]
SLOW = ["portable_graph", "portable_xla"]  # Hundreds of ops to trace, where the others have one.
OPS = list(SPECS)  # None in the portable build.


def in_modes(*names):
    """Gives a test the argument `mode`. Those that trace a graph are left to `make test-all`."""

    def marks(name):
        is_slow = name not in ("eager", "portable")
        return [pytest.mark.thorough] * is_slow + [needs_native_build] * (name == "emulated_gpu")

    cases = [pytest.param(globals()[name], id=name, marks=marks(name)) for name in names]
    return pytest.mark.parametrize("mode", cases)


def eager(fn):
    return fn


def graph(fn, **options):
    """In a tf.function that knows ranks but no sizes, so that all sizes share a trace."""

    def spec(x):
        if isinstance(x, tf.RaggedTensor):
            shape = [None] * x.shape.rank
            return tf.RaggedTensorSpec(shape, x.dtype, x.ragged_rank, x.row_splits.dtype)
        return tf.TensorSpec([None] * x.shape.rank, x.dtype)

    functions = {}

    def run(*arguments):
        signature = tf.nest.map_structure(spec, arguments)
        function = tf.function(fn, input_signature=signature, autograph=False, **options)
        return functions.setdefault(repr(signature), function)(*arguments)

    return run


def xla(fn):
    return tf.function(fn, jit_compile=True, autograph=False)


def portable(fn):
    def run(*arguments):
        with tf_ops.portable():
            return fn(*arguments)

    return run


def portable_graph(fn):
    return graph(portable(fn))


def portable_xla(fn):
    return graph(portable(fn), jit_compile=True)


def as_on_gpu(fn):
    """The matrix recurrences take the form that they have on a GPU, though they run on the CPU."""

    def run(*arguments):
        with mock.patch.object(forms, "gpu_of_new_ops", return_value=0):
            return fn(*arguments)

    return run


def as_on_gpu_graph(fn):
    return graph(as_on_gpu(fn))


def as_on_gpu_xla(fn):
    return graph(as_on_gpu(fn), jit_compile=True)


def emulated_gpu(fn):
    """In a graph whose custom ops use the GPU OpKernels, linked against the CUDA emulator."""
    _load_emulated_kernels()

    def labelled(*arguments):
        labels = dict.fromkeys(OPS, "emulated_gpu")
        with tf.device("CPU"), tf.compat.v1.get_default_graph()._kernel_label_map(labels):
            return fn(*arguments)

    return graph(labelled)


@functools.cache
def _load_emulated_kernels():
    tf.load_library(str(bazel_output("tests/emulator/emulated_kernels.so")))
