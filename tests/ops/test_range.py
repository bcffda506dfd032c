"""Values near the limits of their type, where regrouping or 16 bits could change a result."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.support import assert_close, assert_equal, flat, gradient

FORMS = pytest.mark.parametrize("mode", [modes.eager, modes.portable, modes.emulated_gpu])
SMALL_FLOATS = pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16], ids=lambda t: t.name)


@FORMS
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("gate", "steps", "dtype"),
    [
        (1.03, 65_537, tf.float32),
        (2, 129, tf.float32),
        (2, 257, tf.bfloat16),
        (-1000, 40, tf.float16),
        (1e100, 40, tf.float64),
    ],
)
def test_a_state_of_zero_outlasts_growing_gates(mode, gate, steps, dtype, reverse):
    recur = mode(lambda a, b: tf_ops.linear_recurrence(a, b, 0, reverse))
    h = recur(tf.fill([steps], tf.constant(gate, dtype)), tf.zeros(steps, dtype))
    assert_equal(h, np.zeros(steps))


@FORMS
def test_a_product_of_zero_outlasts_large_factors_but_not_an_infinite_one(mode):
    x = tf.constant([0.0] + [100] * 256)
    y, dx = mode(lambda x: (tf_ops.cumprod(x), gradient(tf_ops.cumprod, x)))(x)
    assert_equal(y, np.zeros(257))
    assert_equal(dx, [np.inf] + [0] * 256)
    assert_equal(mode(tf_ops.cumprod)(tf.constant([0, np.inf, 1])), [0, np.nan, np.nan])


@FORMS
def test_outputs_that_overflow_do_not_spoil_the_gradient_of_earlier_ones(mode):
    dx = mode(lambda x: gradient(lambda x: tf_ops.cumprod(x)[1], x))(tf.fill([40], 100.0))
    assert_equal(dx, [100, 100] + [0] * 38)


@FORMS
def test_a_complex_gradient_that_overflows_is_not_taken_for_zero(mode):
    x = tf.constant([1e30, 1e30, 1], tf.complex64)
    for fn in (tf_ops.cumprod, lambda x: tf_ops.linear_recurrence(x, 0 * x, 0, initial_state=1)):
        dx = mode(lambda x, fn=fn: gradient(lambda x: fn(x)[2], x))(x)
        np.testing.assert_allclose(dx[:2], [1e30, 1e30], rtol=1e-6)
        assert not np.isfinite(dx[2])


@FORMS
def test_partial_products_may_underflow_where_running_ones_do_not(mode):
    x = tf.constant([1e30, 1e-25, 1e-25, 1e20])
    y, h = mode(
        lambda x: (tf_ops.cumprod(x), tf_ops.linear_recurrence(x, 0 * x, 0, initial_state=1.0))
    )(x)
    for result in (y, h):
        np.testing.assert_allclose(result, [1e30, 1e5, 1e-20, 1], rtol=1e-6)


def places_for(count):
    """Lengths and starts that put some steps in a vector, across two, and in or across a task."""
    starts = [(40, start) for start in range(0, 18, 3)] + [(200, 70)]
    return [*starts, (100_000, 40_000), (100_000, 32_768 - 1), (100_000, 65_536 - count + 1)]


def among(background, steps, length, start, inner):
    x = np.full((length, inner), background, np.float64)
    x[start : start + len(steps)] = np.array(steps)[:, None]
    return x


EXTREME_TYPES = pytest.mark.parametrize(
    ("dtype", "exponent", "tolerance"),
    [(tf.float64, 1000, 1e-12), (tf.complex128, 1000, 1e-12), (tf.bfloat16, 120, 1e-2)],
    ids=["float64", "complex128", "bfloat16"],
)


@pytest.mark.thorough
@EXTREME_TYPES
@pytest.mark.parametrize("inner", [1, 2, 19])
@pytest.mark.parametrize("powers", [(3, -2, -2, 0), (3, -2, -2, 2, 2), (-3, 2, 2, -2, -2)], ids=str)
def test_on_a_cpu_extreme_factors_give_what_a_loop_does(
    dtype, exponent, tolerance, inner, powers, simd_target
):
    factors = 2.0 ** (np.array(powers) * (exponent // 3))
    for length, start in places_for(len(factors)):
        gates = among(1, factors, length, start, inner)
        early = gates.copy()  # The first factor is in the carry.
        early[[0, start]] = early[[start, 0]]
        for x in (gates, early):
            a = tf.cast(x, dtype)
            b = tf.cast(among(0, [1], length, 0, inner), dtype) * a[0]
            for y in (tf_ops.cumprod(a), tf_ops.linear_recurrence(a, b, 0)):
                np.testing.assert_allclose(reference.wide(y), x.cumprod(0), tolerance)


@EXTREME_TYPES
@pytest.mark.parametrize("inner", [1, 19])
def test_so_does_a_large_input_before_small_gates(dtype, exponent, tolerance, inner, simd_target):
    large, small = 2.0**exponent, 2.0 ** (-2 * exponent // 3)
    for length, start in places_for(3):
        a, b = among(1, [0, small, small], length, start, inner), np.zeros((length, inner))
        b[start] = large
        expected = among(0, [large, large * small], length, start, inner)
        expected[start + 2 :] = large * small * small
        h = tf_ops.linear_recurrence(tf.cast(a, dtype), tf.cast(b, dtype), 0)
        np.testing.assert_allclose(reference.wide(h), expected, tolerance)


@pytest.mark.parametrize("inner", [1, 2, 19])
@pytest.mark.parametrize(("dtype", "term"), [(tf.float64, 2.0**1023), (tf.bfloat16, 2.0**127)])
def test_and_so_do_terms_near_the_largest_value(dtype, term, inner, simd_target):
    for length, start in places_for(2):
        x = among(0, [term, term], length, start + 1, inner)
        x[0] = -term
        terms = tf.cast(x, dtype)
        assert_equal(tf_ops.cumsum(terms), x.cumsum(0))
        if length < 1000:
            assert_equal(modes.portable(tf_ops.cumsum)(terms), x.cumsum(0))
        falling = tf.cast(among(-1, [0], length, 0, inner), dtype)  # The first step always wins.
        for op in (tf_ops.cumsum, tf_ops.cummax):
            assert_equal(gradient(op, falling, dy=terms[::-1])[0], [term] * inner)


@pytest.mark.parametrize("mode", [modes.eager, modes.portable, modes.as_on_gpu])
@pytest.mark.parametrize("beta", [None, 0.0])
@pytest.mark.parametrize(("log_decay", "start"), [(-12, 1e30), (12, 1e-30), (12, 0), (-1, 1)])
def test_a_state_outlasts_decays_whose_product_is_out_of_range(mode, beta, log_decay, start):
    ones = tf.ones([1, 8, 1, 1])

    def run(state):
        given = ones, 0 * ones, ones, *([] if beta is None else [beta * ones[..., 0]])
        op = tf_ops.matrix_recurrence if beta is None else tf_ops.delta_rule
        return op(*given, tf.fill([1], float(log_decay)), initial_state=state)[0]

    state, expected = start * ones[:, :1], start * np.exp(log_decay * np.arange(1, 9))
    np.testing.assert_allclose(flat(mode(run)(state)).ravel(), expected, 1e-5)
    d_state = mode(lambda s: gradient(lambda s: run(s)[0, -1] * start, s))(state)
    np.testing.assert_allclose(flat(d_state).ravel(), expected[-1], 1e-5)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_cdf_never_decreases(mode, reverse):
    random = np.random.default_rng(0)
    masses = np.exp(random.normal(0, 4, (4, 10_000))) * random.integers(2, size=(4, 10_000))
    masses[0, :4] = [0.7, 0.9, 0.8, 0]
    order = -1 if reverse else 1
    x = tf.constant(masses[:, ::order], tf.float32)
    sums = flat(mode(lambda x: tf_ops.cumsum(x, 1, reverse=reverse))(x))[:, ::order]
    assert (np.diff(sums) >= 0).all()
    np.testing.assert_allclose(sums, masses.cumsum(1), rtol=2e-6)


@pytest.mark.parametrize("inner", [1, 2, 40])
@pytest.mark.parametrize("dtype", [tf.float64, tf.bfloat16, tf.float16], ids=lambda t: t.name)
def test_on_a_cpu_no_cdf_of_another_type_decreases(dtype, inner, simd_target):
    random, shape = np.random.default_rng(0), (10_000, inner)
    masses = tf.nn.softmax(random.normal(0, 4, shape), 0) * random.integers(2, size=shape)
    assert (np.diff(flat(tf_ops.cumsum(tf.cast(masses, dtype))), axis=0) >= 0).all()


@pytest.mark.parametrize("op", [tf_ops.cumsum, tf_ops.cumprod])
def test_mending_one_row_changes_no_bit_of_its_neighbours(op, simd_target):
    clean, ids = np.random.default_rng(0).uniform(0.5, 1, 700), np.arange(700) // 5
    spoilt = np.where(ids % 2, np.tile([0.1, 0.1, 1.1, 0, np.inf], 140), clean)
    results = [flat(op(x, segment_ids=ids))[ids % 2 == 0] for x in (clean, spoilt)]
    assert_equal(*results)


@SMALL_FLOATS
@pytest.mark.parametrize("gate", [0.999, np.float32([0.999]), tf.constant(0.999)], ids=repr)
def test_a_float32_gate_is_not_rounded(main_mode, dtype, gate):
    b = tf.fill([3000], tf.constant(0.001, dtype))
    h = main_mode(lambda b: tf_ops.linear_recurrence(gate, b, 0))(b)
    assert h.dtype == dtype
    assert_close(h[-1], reference.recurrence(0.999, flat(b), 0)[-1], 4e-3)


@SMALL_FLOATS
def test_a_float32_state_is_not_rounded(dtype):
    ones = tf.ones(1, dtype)
    assert_equal(tf_ops.linear_recurrence(ones, -ones, 0, initial_state=1 + 2**-12), [2**-12])


@SMALL_FLOATS
@pytest.mark.parametrize("shape", [[], [1]])
def test_a_broadcast_gate_sums_its_gradient_in_float32(main_mode, dtype, shape):
    def by_gate(a, b):
        return gradient(lambda a: tf_ops.linear_recurrence(a, b, 0), a)

    da = main_mode(by_gate)(tf.zeros(shape, dtype), tf.ones(20_001, dtype))
    assert_equal(da, flat(tf.fill(shape, tf.cast(20_000, dtype))))


@FORMS
def test_float16_gradients_do_not_read_an_underflowed_result(mode):
    x, dy = tf.fill([30], np.float16(0.5)), tf.one_hot(29, 30, 32768, dtype=tf.int32)
    dy, first = tf.cast(dy, tf.float16), tf.constant(1, tf.float16)

    def recur(a):
        return tf_ops.linear_recurrence(a, tf.zeros([30], a.dtype), 0, initial_state=first)

    for op in (tf_ops.cumprod, recur):
        assert_equal(mode(lambda x, op=op: gradient(op, x, dy=dy))(x), [2**-14] * 30)


@pytest.mark.parametrize("value", [np.array(0.5j), np.complex64(1j), [np.complex128(1j)], 0.5j])
def test_complex_gates_and_states_are_refused(value):
    with pytest.raises(TypeError, match="`a` must hold real numbers"):
        tf_ops.linear_recurrence(value, [1.0], 0)
    with pytest.raises(TypeError, match="`initial_state` must hold real numbers"):
        tf_ops.linear_recurrence(0.5, [[1.0]], 0, initial_state=value)
