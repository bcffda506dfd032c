import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_ops
from tests import modes
from tests.support import assert_equal, examples, flat, gradient

TYPES = [
    "bool",
    "int8",
    "uint16",
    "int32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]


def check_random_selection(mode, seed, dtype):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 2, 3, 8, 19], random.integers(1, 5))
    axis = random.integers(-len(shape), len(shape))
    indices = random.integers(-shape[axis], shape[axis], random.integers(0, 12))
    x = tf.cast(random.integers(0, 9, shape), dtype)
    expected = np.take(flat(x), indices, axis)
    select = lambda x: tf_ops.select_channels(x, indices, axis)  # noqa: E731
    y = mode(select)(x)
    assert y.dtype == dtype
    assert_equal(y, expected)
    if x.dtype.is_floating or x.dtype.is_complex:
        dy = flat(tf.cast(random.integers(-4, 5, expected.shape), dtype))
        dy = dy + 1j * dy[::-1] if x.dtype.is_complex else dy
        dx = np.zeros(shape, dy.dtype)
        np.add.at(np.moveaxis(dx, axis, 0), indices, np.moveaxis(dy, axis, 0))
        assert_equal(mode(lambda x, dy: gradient(select, x, dy=dy))(x, tf.cast(dy, dtype)), dx)


@pytest.mark.parametrize("dtype", TYPES)
@settings(max_examples=examples(2))
@given(seed=st.integers(0, 2**31))
def test_matches_numpy_in_every_mode(every_mode, dtype, seed):
    check_random_selection(every_mode, [seed, TYPES.index(dtype)], dtype)


@pytest.mark.parametrize("dtype", TYPES)
@given(seed=st.integers(0, 2**31))
def test_matches_numpy_on_every_simd_target(simd_target, dtype, seed):
    check_random_selection(modes.eager, seed, dtype)


@pytest.mark.parametrize(
    "indices", [range(1, 3), (1, 2), np.uint8([1, 2]), tf.constant([1, -1])], ids=repr
)
def test_index_forms(indices):
    assert_equal(tf_ops.select_channels([5, 6, 7], indices), [6, 7])


@pytest.mark.parametrize("wrap", [modes.eager, modes.portable])
def test_the_channel_count_is_static(wrap):
    select = tf.function(wrap(lambda x: tf_ops.select_channels(x, [0, 2])))
    assert select.get_concrete_function(tf.TensorSpec([None, None])).output_shapes == [None, 2]


def test_computed_indices_are_refused():
    with pytest.raises(TypeError, match="known while tracing"):
        modes.graph(tf_ops.select_channels)(tf.ones(3), tf.constant([0]))


def test_higher_derivatives_and_forward_mode():
    x = tf.constant([1.0, 2.0, 3.0])
    cubes = lambda x: tf_ops.select_channels(x, [2, 0, 2]) ** 3  # noqa: E731
    assert_equal(gradient(lambda x: gradient(cubes, x), x), [6, 0, 36])
    with tf.autodiff.ForwardAccumulator(x, x) as accumulator, tf.GradientTape() as tape:
        tape.watch(x)
        y = cubes(x)
    assert_equal(accumulator.jvp(y), [81, 3, 81])
    assert_equal(tape.jacobian(y, x), [[0, 0, 27], [3, 0, 0], [0, 0, 27]])
