"""Isolation, non-finite values, zeros and ties, at each position that is special to a kernel."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.ops.cases import KINDS, op_for
from tests.support import assert_close, assert_equal, flat, gradient

BOTH_WAYS = pytest.mark.parametrize("reverse", [False, True])
FORMS = pytest.mark.parametrize("mode", [modes.eager, modes.portable, modes.emulated_gpu])


def positions(inner):
    """(length, positions): around every lane of a vector, then around a CPU task's end."""
    task = 32768 // inner
    return [(40, range(37)), (2 * task + 40, [task - 1, task, task + 1, task + 39, task + 40])]


def in_scan_order(array, reverse):
    return array[::-1].copy() if reverse else array


def run_with_gradients(kind, x, dy, reverse, exclusive=False, ids=None):
    """[y, *gradients]. A recurrence gets x as both its gates and its inputs."""

    def forward(*inputs):
        if kind == "recurrence":
            return tf_ops.linear_recurrence(*inputs, 0, reverse, segment_ids=ids)
        return op_for(kind)(*inputs, 0, exclusive, reverse, segment_ids=ids)

    inputs = [x, tf.identity(x)] if kind == "recurrence" else [x]
    return [forward(*inputs), *tf.nest.flatten(gradient(forward, *inputs, dy=dy))]


@pytest.mark.thorough
@BOTH_WAYS
@pytest.mark.parametrize("inner", [1, 4, 16])
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_crosses_a_boundary_at_any_position(kind, inner, reverse, simd_target):
    for length, boundaries in positions(inner):
        clean = np.random.default_rng(0).uniform(0.5, 1, (length, inner)).astype("float32")
        for boundary in boundaries:
            ids = np.arange(length) > boundary
            check_isolation(modes.eager, kind, clean, ids, reverse, exclusive=boundary % 2 == 1)


@BOTH_WAYS
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_crosses_between_rows_that_share_a_vector(kind, reverse, simd_target):
    random = np.random.default_rng(0)
    lengths = random.choice([1, 2, 3, 4, 20], 300)
    ids = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    for inner, exclusive in itertools.product([1, 2, 3], [False, True]):
        clean = random.uniform(0.5, 1, (len(ids), inner)).astype("float32")
        check_isolation(modes.eager, kind, clean, ids, reverse, exclusive)


@FORMS
def test_an_infinite_gate_gives_infinity_in_short_rows(mode):
    a, ids = tf.constant([0.5, np.inf, 2] * 40), tf.range(120) // 3
    h = mode(lambda a, ids: tf_ops.linear_recurrence(a, tf.ones(120), 0, segment_ids=ids))(a, ids)
    assert_equal(h, [1, np.inf, np.inf] * 40)


@pytest.mark.thorough
@BOTH_WAYS
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", [modes.portable, modes.emulated_gpu])
def test_nothing_crosses_a_boundary_on_other_forms(kind, reverse, mode):
    clean = np.random.default_rng(0).uniform(0.5, 1, (12, 1)).astype("float32")
    check_isolation(mode, kind, clean, np.arange(12) >= 5, reverse, exclusive=reverse)


def check_isolation(mode, kind, clean, odd, reverse, exclusive):
    """`odd` marks the steps of every other segment."""
    ids = tf.constant(odd, tf.int32)
    run = mode(lambda x, ids: run_with_gradients(kind, x, x, reverse, exclusive, ids))
    expected = run(tf.constant(clean), ids)
    for poison, dirty in [(np.nan, ~odd), (np.inf, odd), (1e30, ~odd)]:
        x = clean.copy()
        x[dirty] = poison
        for actual, wanted in zip(run(tf.constant(x), ids), expected, strict=True):
            assert np.array_equal(flat(actual)[~dirty], flat(wanted)[~dirty])


@BOTH_WAYS
@pytest.mark.parametrize("inner", [1, 4, 16])
@pytest.mark.parametrize("kind", KINDS)
def test_nan_propagates_from_where_it_stands(kind, inner, reverse, simd_target):
    for length, places in positions(inner):
        for place in places:
            check_nan(modes.eager, kind, length, inner, place, reverse)


@BOTH_WAYS
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "mode", [modes.xla, modes.portable, modes.portable_xla, modes.emulated_gpu]
)
def test_nan_propagates_on_other_forms(kind, reverse, mode):
    check_nan(mode, kind, 11, 2, 5, reverse)


def check_nan(mode, kind, length, inner, place, reverse):
    x = np.full((length, inner), 0.5, "float32")
    x[place, -1] = np.nan
    y = mode(lambda x: run_with_gradients(kind, x, x, reverse)[0])(
        tf.constant(in_scan_order(x, reverse))
    )
    expected = np.zeros(x.shape, bool)
    expected[place:, -1] = True
    assert np.array_equal(np.isnan(in_scan_order(flat(y), reverse)), expected)


@BOTH_WAYS
@pytest.mark.parametrize("inner", [1, 4, 16])
def test_zeros_ties_and_infinities_at_any_position(inner, reverse, simd_target):
    def check(kind, x, y, dx, dy=None):
        x, dy = (
            np.tile(np.float32(v)[:, None], inner)
            for v in (x, np.ones(len(x)) if dy is None else dy)
        )
        x, dy = (tf.constant(in_scan_order(v, reverse)) for v in (x, dy))
        results = run_with_gradients(kind, x, dy, reverse)
        for actual, wanted in zip((results[0], results[-1]), (y, dx), strict=True):
            assert_close(in_scan_order(flat(actual), reverse)[:, -1], wanted, 1e-6)

    for n, places in positions(inner):
        t, last = np.arange(n), np.arange(n) == n - 1
        for p in places:
            pair = (t == p) | (t == p + 1)
            # Two zeros among ones: only the first has a gradient, besides the ones before it.
            check("prod", ~pair, t < p, np.maximum(p - t, 0) + (t == p))
            # Tiny, tiny, huge, then zeros: no quotient of products would give this gradient.
            x = np.select([t < p, pair, t == p + 2], [1, 1e-30, 1e30], 0)
            check("prod", x, t < p, np.maximum(p - t, 0) + 2 * (t == p) + (t == p + 1))
            # The later of two equal peaks takes all that follows.
            peaks = np.where(pair, 2.0, 1.0)
            credit = (t <= p) + (n - p - 1) * (t == p + 1)
            check("max", peaks, 1 + (t >= p), credit)
            check("min", -peaks, -1 - (t >= p), credit)
            # Two equal large terms among -inf share the last output evenly.
            y = np.select([t < p, t == p], [-np.inf, 1e7], 1e7 + np.log(2))
            check("logsumexp", np.where(pair, 1e7, -np.inf), y, pair / 2, dy=last)
            # With gates and inputs of 1, but 0 at p, the state counts from the zero.
            check(
                "recurrence", t != p, np.where(t < p, t + 1, t - p), np.where(t < p, p - t, n - t)
            )


@FORMS
def test_an_unread_gate_or_input_may_be_nan(mode):
    def run(a, b):
        recur = lambda a, b: tf_ops.linear_recurrence(a, b, 0)  # noqa: E731
        exclusive = lambda x: tf_ops.cumprod(x, exclusive=True, reverse=True)  # noqa: E731
        return recur(a, b), *gradient(recur, a, b), exclusive(a), gradient(exclusive, a)

    results = mode(run)(tf.constant([np.nan, 2, 3]), tf.ones(3))
    expected = [[1, 3, 10], [0, 4, 3], [9, 4, 1], [6, 3, 1], [0, 3, 3]]
    for actual, wanted in zip(results, expected, strict=True):
        assert_equal(actual, wanted)


@FORMS
def test_logsumexp_with_infinities(mode):
    x = tf.constant([-np.inf, 1, np.inf, 2, np.inf])
    y, dx = mode(lambda x: (tf_ops.cumlogsumexp(x), gradient(tf_ops.cumlogsumexp, x)))(x)
    assert_equal(y, [-np.inf, 1, np.inf, np.inf, np.inf])
    assert_equal(dx, [0, 1, 2.5, 0, 0.5])


@BOTH_WAYS
@FORMS
def test_steps_combine_in_order(mode, reverse):
    """Affine maps do not commute. With gates of 1 and -1 and integer inputs, all is exact."""
    random = np.random.default_rng(0)
    a, b = random.choice([-1.0, 1.0], 70_000), random.integers(-9, 10, 70_000).astype(float)
    h = mode(lambda a, b: tf_ops.linear_recurrence(a, b, 0, reverse))(
        tf.constant(a), tf.constant(b)
    )
    assert_equal(h, reference.recurrence(a, b, 0, reverse))


@FORMS
def test_alternating_factors_do_not_overflow(mode):
    x = np.tile(np.float32([2, 0.5]), 60_000)
    assert_equal(mode(tf_ops.cumprod)(tf.constant(x)), np.tile([2, 1], 60_000))
