"""Allowances for kernels that compute nothing. None changes an op of this package."""

import os
from unittest import mock

import pytest
import tensorflow as tf
from keras.src.backend.tensorflow import rnn
from tensorflow.python.distribute import input_lib
from tensorflow.python.ops import (
    control_flow_assert,
    gen_array_ops,
    gen_data_flow_ops,
    gen_math_ops,
)

from tf_ops._tensorflow import library

if "KERAS_SCAN_TEST_STAND_IN" not in os.environ:
    collect_ignore_glob = ["*"]  # Run `python -m tests.stand_in`.


@pytest.fixture(autouse=True)
def checks_that_always_hold():
    """A condition from the GPU would be false. It is still read, so that its copy counts."""
    check = tf.debugging.Assert

    def lenient(condition, *arguments, **keywords):
        with tf.device("CPU"):
            return check(tf.cast(condition, tf.int32) >= 0, *arguments, **keywords)

    under_xla = library.raw_ops.keras_scan_assert
    with (
        mock.patch.object(library.raw_ops, "keras_scan_assert", lambda _, m: under_xla(True, m)),
        mock.patch.object(tf.debugging, "Assert", lenient),
        mock.patch.object(tf, "Assert", lenient),
        mock.patch.object(control_flow_assert, "Assert", lenient),
    ):
        yield under_xla


def on_the_cpu(module, name, only_for=None):
    op = getattr(module, name)

    def run(*arguments, **keywords):
        first = [*arguments, *keywords.values()][0]
        if only_for and getattr(first, "dtype", None) != only_for:
            return op(*arguments, **keywords)
        with tf.compat.v1.colocate_with(None, ignore_existing=True), tf.device("CPU"):
            return op(*arguments, **keywords)

    return mock.patch.object(module, name, run)


@pytest.fixture(autouse=True)
def shapes_from_the_cpu():
    """TensorFlow's own layers and gradients work out some shapes on the GPU, with these ops."""
    with (
        on_the_cpu(gen_array_ops, "gather_v2", only_for=tf.int32),
        on_the_cpu(gen_math_ops, "prod", only_for=tf.int32),
        on_the_cpu(gen_data_flow_ops, "dynamic_stitch"),
        on_the_cpu(gen_array_ops, "where"),  # On a GPU too, the host waits for its size.
        on_the_cpu(tf.RaggedTensor, "from_row_lengths"),
        on_the_cpu(input_lib.DistributedIteratorBase, "get_next_as_optional"),
    ):
        yield


@pytest.fixture(autouse=True)
def stock_rnns_without_cudnn():
    """The stand-in cannot lay out cuDNN's weights."""
    with mock.patch.object(rnn, "_is_gpu_available", return_value=False):
        yield
