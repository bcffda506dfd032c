"""The contract's rows on precision and repeatability."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes
from tests.support import flat, needs_native_build, run_python


@pytest.mark.parametrize(
    "shape", [(1, 5_000_000), (16, 300_000), (1, 1_000_000, 4), (1, 100_000, 40)]
)
@pytest.mark.parametrize("values", ["tenths", "mixed"])
def test_float32_sums_keep_the_cpu_bound(shape, values, simd_target):
    x = np.full(shape, 0.1, "float32")
    if values == "mixed":
        x = np.random.default_rng(0).standard_cauchy(shape).astype("float32")
    error = np.abs(flat(tf_ops.cumsum(x, 1)) - np.cumsum(x, 1, np.float64))
    assert (error <= 2e-7 * np.cumsum(np.abs(x), 1, np.float64)).all()


@pytest.mark.parametrize("mode", [modes.portable, modes.emulated_gpu])
def test_float32_sums_keep_the_gpu_bound(mode):
    x = np.full(1_000_000, 0.1, "float32")
    exact = np.cumsum(x, dtype=np.float64)
    assert (np.abs(flat(mode(tf_ops.cumsum)(tf.constant(x))) - exact) <= 2e-6 * exact).all()


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1.5e-7), ("float64", 1e-15)])
def test_logsumexp_is_accurate_across_the_range_of_exp(dtype, tolerance, simd_target):
    gaps = np.concatenate([np.linspace(0, 40, 4001), np.geomspace(40, 1e30, 500)])
    x = np.stack([np.zeros_like(gaps), -gaps]).astype(dtype)
    variable = tf.Variable(x)
    with tf.GradientTape() as tape:
        y = tf_ops.cumlogsumexp(variable)[1]
    share = np.exp(x[1].astype(np.longdouble))
    np.testing.assert_allclose(flat(y), np.log1p(share), rtol=0, atol=tolerance)
    dx = flat(tape.gradient(y, variable))[1]
    np.testing.assert_allclose(
        dx, share / (1 + share), rtol=2 * tolerance, atol=np.finfo(dtype).tiny * 4
    )


def test_logsumexp_counts_past_the_integers_of_float32(simd_target):
    y = flat(tf_ops.cumlogsumexp(tf.zeros([8, 2**20, 2]) + [[[0.0, 0.3]]], 1))
    np.testing.assert_allclose(y[0, -1], np.log(2**20) + np.array([0, 0.3]), rtol=2e-7)


DIGEST = """
    import hashlib, sys
    import numpy as np, tensorflow as tf
    tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
    import tf_ops

    def results(x):
        rows = tf.RaggedTensor.from_row_splits(x[0], [0, 3, 3, x.shape[1] - 5, x.shape[1]])
        for op in [
            tf_ops.cumsum, tf_ops.cumprod, tf_ops.cummax, tf_ops.cumlogsumexp,
            lambda x, axis: tf_ops.linear_recurrence(x, x, axis),
        ]:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = op(x, 1)
            yield from (y, tape.gradient(y, x, x), op(rows, 1).values)

    digest, random = hashlib.sha256(), np.random.default_rng(0)
    for shape in [(1, 400_000), (3, 70_000, 3), (1, 5000, 70), (2, 300, 1500)]:
        for scale in (1, 1e-310):  # Every thread must treat subnormal numbers alike.
            x = tf.constant(scale * random.normal(1, 0.01, shape))
            compiled = tf.function(lambda x: list(results(x)), jit_compile=True)
            for result in [*results(x), *results(x), *(compiled(x) if shape[0] == 1 else [])]:
                digest.update(result.numpy().tobytes())
    print(digest.hexdigest())
"""


@pytest.mark.thorough
@needs_native_build
def test_the_same_bits_on_1_2_and_7_threads():
    assert len({run_python(DIGEST, threads) for threads in (1, 2, 7)}) == 1
