"""The raw ops under abuse, at the limits of size, and over long and concurrent use."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes
from tests.support import assert_equal, bazel_output, needs_native_build, run_python
from tf_ops._forms import choice
from tf_ops._kernels import calls as native_calls
from tf_ops._kernels.library import raw_ops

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
    library = bazel_output("tests/native_with_sanitizers.so")
    printed = run_python(
        f"from tests.project import fuzz; fuzz.main({str(library)!r}, {seed}, {calls})",
        LD_PRELOAD=" ".join(runtimes),
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:detect_odr_violation=0",
        CUDA_VISIBLE_DEVICES="",
    )
    returned, raised = map(int, printed.split())
    assert min(returned, raised) > calls / 5


def test_fuzzing_under_asan_and_ubsan():
    fuzz(seed=0, calls=3000)


@pytest.mark.opt_in
def test_long_fuzzing_under_asan_and_ubsan():
    fuzz(seed=1, calls=100_000)


@pytest.mark.opt_in
def test_more_than_two_to_the_31_elements():
    """Needs 13 GiB of memory."""
    size, stride = 2**31 + 2**20, 2**20
    x = np.zeros(size, np.float16)
    x[stride - 1 :: stride] = 0.5
    x[-1] = 0
    x = tf.constant(x)
    marks = np.arange(size // stride)
    with tf.device("CPU"):
        for inner in (1, 64):
            sums = tf_ops.cumsum(tf.reshape(x, [-1, inner]))._numpy().reshape(-1, stride)
            assert np.array_equal(sums[:, -1], np.minimum(marks + 1, marks[-1]) / 2)
            del sums
        rows = tf.RaggedTensor.from_row_splits(x, [0, 5, size - stride - 1, size], validate=False)
        peaks = tf_ops.cummax(rows, 1, reverse=True).values._numpy()
        assert peaks[[4, 5, size - stride - 2, size - stride - 1, size - stride]].tolist() == [
            0,
            0.5,
            0,
            0.5,
            0,
        ]
        del peaks
        assert_equal(tf_ops.select_channels(x, [-1, -stride - 1]), [0, 0.5])
        swapped = (
            tf_ops.select_channels(tf.reshape(x, [-1, 2]), [1, 0])._numpy().reshape(-1, stride)
        )
        assert swapped[-2, -2:].tolist() == [0.5, 0]


@pytest.mark.parametrize("channels", [2**45, 2**62])
def test_an_allocation_that_cannot_be_met_raises(channels):
    shape = tf.constant([channels, 0], tf.int64)
    with pytest.raises(tf.errors.ResourceExhaustedError):
        raw_ops.keras_scan_select_channels_grad(
            [1.0], [0], tf.reshape(tf.zeros([0]), shape), axis=0
        )


def test_many_threads_at_once():
    compiled = modes.xla(tf_ops.cumsum)

    def work(seed):
        x = np.random.default_rng(seed).integers(-9, 9, 200_000)
        results = [(compiled if i % 2 else tf_ops.cumsum)(tf.constant(x)) for i in range(10)]
        return all(np.array_equal(y, x.cumsum()) for y in results)

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(work, range(32)))


def test_portable_in_one_thread_leaves_the_others_native():
    with tf_ops.portable(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(choice.current).result() is native_calls


def test_memory_stays_flat_over_100_000_calls():
    growth = run_python("""
        import gc, resource, tensorflow as tf, tf_ops
        gc.set_threshold(700)  # Or garbage that waits for the collector would count.
        small, large = tf.ones([8, 4]), tf.ones([70_000])  # The large one uses the thread pool.

        def run(rounds):
            for _ in range(rounds):
                with tf.GradientTape() as tape:
                    tape.watch(small)
                    h = tf_ops.linear_recurrence(small, tf_ops.cumlogsumexp(small), 0)
                tape.gradient(h, small)
                tf_ops.cumsum(large)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        before = run(2_000)
        print(run(20_000) - before)
    """)
    assert int(growth) < 2048  # KiB: 20 bytes a call would show.
