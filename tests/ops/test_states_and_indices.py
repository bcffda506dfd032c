"""Initial states and indices, beyond what the properties draw."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_ops
from tests import modes, reference
from tests.ops.cases import FLOATS, cases, op_for, sharing_a_graph
from tests.support import assert_close, assert_equal, examples, gradient, needs_native_build

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


@pytest.mark.parametrize("kind", ["max", "min"])
def test_indices_in_every_mode(kind, mode):
    is_slow = mode.__name__ in modes.SLOW

    @settings(max_examples=examples(40 if mode is modes.eager else 3 if is_slow else 6))
    @given(sharing_a_graph(cases(kind, [*FLOATS, tf.int32, tf.int64]), 1 + is_slow), st.booleans())
    def check(alike, has_ties):
        run = mode(
            lambda inputs, boundaries: alike[0].apply(inputs, boundaries, return_indices=True)
        )
        for case in alike:
            inputs = [np.round(x) if has_ties else x for x in case.inputs()]
            y, indices = run(case.tensors(inputs), case.boundary_tensors())
            options = case.axis, case.exclusive, case.reverse, *inputs[1:]
            assert indices.dtype == tf.int64
            assert_equal(indices, reference.indices(kind, inputs[0], *options, **case.boundaries))
            assert_equal(y, np.clip(case.expected(*inputs), *limits(case.dtype)))

    check()


def limits(dtype):
    return (dtype.min, dtype.max) if dtype.is_integer else (-np.inf, np.inf)


def test_the_index_is_of_the_step_that_takes_the_gradient(main_mode):
    def run(x):
        values = lambda x: tf_ops.cummax(x, return_indices=True)[0]  # noqa: E731
        return tf_ops.cummax(x, return_indices=True)[1], gradient(values, x)

    indices, dx = main_mode(run)(tf.constant([-np.inf, -np.inf, 2, 1, 2, np.nan, 5, np.nan, 0]))
    assert_equal(indices, [0, 1, 2, 2, 4, 5, 5, 7, 7])
    assert_equal(dx, [1, 1, 2, 0, 1, 2, 0, 2, 0])


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_indices_beyond_what_the_type_can_count(dtype):
    size = 2**24 + 3
    _, indices = tf_ops.cummax(tf.zeros(size, dtype), return_indices=True)
    assert_equal(indices[-4:], np.arange(size - 4, size))


@pytest.mark.parametrize("form", [modes.eager, modes.portable])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_take_a_state(form, dtype):
    top = np.iinfo(dtype).max
    x, state = np.array([3, top, 1], dtype), np.array(top - 1, dtype)
    y, indices = form(lambda: tf_ops.cummax(x, initial_state=state, return_indices=True))()
    assert (y.numpy().tolist(), indices.numpy().tolist()) == ([top - 1, top, top], [-1, 1, 1])
    y, _ = form(lambda: tf_ops.cummin(x, exclusive=True, return_indices=True))()
    assert y.numpy().tolist() == [top, 3, 3]
    sums = form(lambda: tf_ops.cumsum(x, initial_state=2))()
    assert_equal(sums, np.cumsum(np.array([2, *x], dtype), dtype=dtype)[1:])


@pytest.mark.parametrize("kind", reference.COMBINERS)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_in_pieces_equals_the_scan_whole(kind, reverse):
    x = np.random.default_rng(0).normal(1, 1e-3, (2, 50_000, 3))
    cuts, order = [0, 1, 2, 17, 40_000, 50_000], -1 if reverse else 1
    scan, state, pieces = op_for(kind), None, []
    for steps in list(map(slice, cuts, cuts[1:]))[::order]:
        pieces.append(scan(x[:, steps], 1, True, reverse, initial_state=state))
        state = scan(x[:, steps], 1, False, reverse, initial_state=state)[:, 0 if reverse else -1]
    assert_close(tf.concat(pieces[::order], 1), scan(x, 1, True, reverse), 1e-11)


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_a_float32_state_is_not_rounded(mode, dtype):
    def run(x, state):
        total = lambda state: tf_ops.cumsum(x, initial_state=state)  # noqa: E731
        peak = lambda x, state: tf_ops.cummax(x, initial_state=state)  # noqa: E731
        _, indices = tf_ops.cummax(x, initial_state=state, return_indices=True)
        return total(state), gradient(total, state), indices, gradient(peak, x, state)

    x, state = tf.constant([-1, 1], dtype), tf.constant(1 + 2.0**-12)
    sums, d_state, indices, (dx, d_peak) = mode(run)(x, state)
    assert (sums.dtype, d_state.dtype) == (dtype, tf.float32)
    assert_equal(sums, [2.0**-12, 1])
    assert_equal(indices, [-1, -1])
    assert_equal(dx, [0, 0])
    assert_equal(d_peak, 2)


@pytest.mark.parametrize("kind", reference.COMBINERS)
def test_a_state_stays_in_its_own_row(mode, kind):
    def run(x, state):
        with tf.GradientTape() as tape:
            tape.watch([x.values, state])
            y = op_for(kind)(x, 1, initial_state=state).values
        return y, *tape.gradient(y, [x.values, state])

    x = tf.ragged.constant([[1.0, 2.0], [], [3.0, 4.0], [5.0]])
    results = mode(run)(x, tf.constant([np.nan, np.inf, 0.5, np.nan]))
    y, dx, d_state = (result.numpy() for result in results)
    assert np.isfinite([*y[2:4], *dx[2:4], d_state[2]]).all()
    assert d_state[1] == 0


@needs_native_build
def test_neither_costs_a_second_op():
    def run(x, state):
        return tf_ops.cumsum(x, 1, initial_state=state), tf_ops.cummax(
            x, 1, initial_state=state, return_indices=True
        )

    graph = tf.function(run).get_concrete_function(tf.zeros([2, 3]), tf.zeros(2)).graph
    types = [op.type for op in graph.get_operations() if op.type not in ("Placeholder", "Identity")]
    assert types == ["KerasScan>ScanV2", "KerasScan>IndexedScan"]
