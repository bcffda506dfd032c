"""Inputs that scans commonly get wrong, with results worked out by hand."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests.support import assert_close, assert_equal, flat, gradient

inf, nan = np.inf, np.nan


@pytest.mark.parametrize(
    ("op", "rows", "expected"),
    [
        (tf_ops.cumsum, [[inf], [1, 2]], [[inf], [1, 3]]),
        (tf_ops.cumsum, [[1e8], [1, 2]], [[1e8], [1, 3]]),
        (tf_ops.cumprod, [[2, 3], [], [4]], [[2, 6], [], [4]]),
    ],
)
def test_ragged_rows(mode, op, rows, expected):
    assert mode(lambda x: op(x, axis=1))(tf.ragged.constant(rows, tf.float32)).to_list() == expected


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_a_thousand_16_bit_ones(mode, dtype):
    assert flat(mode(tf_ops.cumsum)(tf.ones(1000, dtype)))[-1] == 1000


def test_segment_ids(mode):
    y = mode(lambda x, ids: tf_ops.cumsum(x, segment_ids=ids))(
        tf.constant([1.0, 2, 3, 4]), tf.constant([0, 0, 1, 1])
    )
    assert_equal(y, [1, 3, 3, 7])


def test_booleans_count(mode):
    y = mode(tf_ops.cumsum)(tf.constant([True, False, True]))
    assert y.dtype == tf.int32
    assert_equal(y, [1, 1, 2])


def test_empty_tensors_and_their_gradients(mode):
    @mode
    def run(x):
        return tf_ops.cumsum(x, 1), gradient(lambda x: tf_ops.cumlogsumexp(x, 1), x)

    for shape in [(3, 0), (0, 3), (2, 3, 0)]:
        assert [result.shape for result in run(tf.zeros(shape))] == [shape, shape]


# x, dy and dx.
GRADIENTS = {
    tf_ops.cumprod: [
        ([4, 0, 0, 7], [1, 1, 1, 1], [1, 4, 0, 0]),
        ([1e-30, 1e-30, 1e30], [1, 1, 1], [2, 1, 0]),
    ],
    tf_ops.cumlogsumexp: [
        ([-inf, -inf, 0], [0, 0, 1], [0, 0, 1]),
        ([-inf, 0, -inf, 0], [1, 1, 1, 1], [0, 2.5, 0, 0.5]),
        ([1e7, 1e7], [1, 1], [1.5, 0.5]),
        ([-3e38, 3e38, 3e38], [1, 1, 1], [1, 1.5, 0.5]),
    ],
    tf_ops.cummax: [
        ([2, 2, 1, 2], [1, 1, 1, 1], [1, 2, 0, 1]),
        ([1, 2, 1, 3], [1, 1, inf, nan], [1, inf, 0, nan]),
    ],
    tf_ops.cummin: [([2, 2, 3, 2], [1, 1, 1, 1], [1, 2, 0, 1])],
}


@pytest.mark.parametrize("op", GRADIENTS)
def test_gradients(mode, op):
    run = mode(lambda x, dy: gradient(op, x, dy=dy))
    for x, dy, expected in GRADIENTS[op]:
        assert_close(run(tf.constant(x, tf.float32), tf.constant(dy, tf.float32)), expected, 1e-6)


def test_product_hessian_at_zeros(main_mode):
    def hessian(x):
        rows = [
            gradient(lambda x: gradient(tf_ops.cumprod, x), x, dy=unit)
            for unit in tf.unstack(tf.eye(3))
        ]
        return tf.stack(rows)

    assert_equal(main_mode(hessian)(tf.constant([0.0, 0, 5])), [[0, 6, 0], [6, 0, 0], [0, 0, 0]])


def test_third_derivative_of_a_product():
    def derivative(fn, index):
        return lambda x: gradient(fn, x)[index]

    third = derivative(derivative(derivative(tf_ops.cumprod, 0), 1), 2)
    assert third(tf.constant([0.0, 0, 0, 5])) == 1 + 5


def test_recurrence_with_an_initial_state(mode):
    def run(b, initial):
        def states(initial):
            return tf_ops.linear_recurrence(0.5, b, 0, initial_state=initial)

        return states(initial), gradient(lambda initial: states(initial)[-1], initial)

    h, d_initial = mode(run)(tf.constant([1.0, 2, 3]), tf.constant(8.0))
    assert_equal(h, [5, 4.5, 5.25])
    assert d_initial == 0.125


def test_recurrence_with_a_zero_gate(mode):
    run = mode(lambda a, b: tf_ops.linear_recurrence(a, b, 0))
    assert_equal(run(tf.constant([0.5, 0, 0.5]), tf.constant([1.0, 2, 3])), [1, 2, 4])


def test_selection_gradient_is_dense_on_the_first_axis(mode):
    dx = mode(lambda x: gradient(lambda x: tf_ops.select_channels(x, [2, 0, 2], 0), x))(
        tf.constant([1.0, 2, 3])
    )
    assert isinstance(dx, tf.Tensor)
    assert_equal(dx, [1, 0, 2])
