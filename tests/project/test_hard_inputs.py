"""The raw ops under abuse."""

import subprocess

import numpy as np
import pytest
import tensorflow as tf

from tests import modes
from tests.support import bazel_output, needs_native_build, run_python
from tf_ops._tensorflow.library import raw_ops

pytestmark = needs_native_build

X = tf.ones([4, 2])
DENSE = {"row_splits": [], "segment_ids": [], "axis": 0}


def scan(x=X, **changes):
    return raw_ops.keras_scan_scan(x, **{**DENSE, "combiner": "sum", **changes})


@pytest.mark.parametrize("mode", [modes.eager, tf.function, modes.xla])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scan(axis=2), r"axis must be in \[-2, 2\).*axis=2"),
        (lambda: scan(tf.constant(["a"])), "string"),
        (lambda: scan(tf.constant([1]), combiner="logsumexp"), "x must be floating-point"),
        (lambda: scan(row_splits=[[0, 3, 2, 4]]), r"row_splits\[2\]=2"),
        (lambda: scan(row_splits=[[0, 2, 5]]), r"steps, 4. Received: row_splits\[2\]=5"),
        (lambda: scan(row_splits=[tf.zeros([0], tf.int64)]), "non-empty vector"),
        (lambda: scan(segment_ids=[[0, 1]]), r"segment_ids.shape=\[2\]"),
        (lambda: scan(segment_ids=[[0] * 4], row_splits=[[0, 4]]), "at most one of"),
        (
            lambda: raw_ops.keras_scan_scan_grad(X, X, X[1:], combiner="max", **DENSE),
            r"dy.shape=\[3, 2\]",
        ),
        (lambda: raw_ops.keras_scan_linear_recurrence(X, X, [X], **DENSE), "initial_state.shape"),
        (
            lambda: raw_ops.keras_scan_select_channels(X, [0, 2], axis=1),
            r"\[-2, 2\).*indices\[1\]=2",
        ),
        (
            lambda: raw_ops.keras_scan_select_channels_grad(X, [0], X[:, :0], axis=1),
            "one channel for each",
        ),
    ],
)
def test_raw_ops_name_what_is_wrong(mode, call, message):
    with (
        tf.device("CPU"),
        pytest.raises((tf.errors.InvalidArgumentError, ValueError, TypeError), match=message),
    ):
        mode(call)()


def fuzz(seed, calls):
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    libraries = [str(bazel_output(f"tests/sanitized_{name}.so")) for name in ("kernels", "binding")]
    printed = run_python(
        f"from tests.project import fuzz; fuzz.main(*{libraries}, {seed}, {calls})",
        LD_PRELOAD=" ".join(runtimes),
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:detect_odr_violation=0",
        CUDA_VISIBLE_DEVICES="",
    )
    print(printed)
    counts = np.loadtxt(printed.splitlines(), usecols=(1, 2))  # Returned, and raised.
    assert counts.sum(0).min() > calls / 5
    assert counts.shape == (len(modes.OPS), 2)
    assert counts.min() > calls / len(counts) / 10


@pytest.mark.thorough
def test_fuzzing_under_asan_and_ubsan():
    fuzz(seed=0, calls=3000)


@pytest.mark.opt_in
def test_long_fuzzing_under_asan_and_ubsan():
    fuzz(seed=1, calls=100_000)
