"""Ragged tensors of any depth, on each axis that can be scanned."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.support import assert_close, gradient, ragged, random_rows

NESTED = tf.ragged.constant([[[1.0, 2.0], [3.0]], [], [[], [4.0, 5.0, 6.0]]])
DEEP = tf.RaggedTensor.from_nested_row_lengths(
    np.random.default_rng(0).normal(size=(13, 2)), [[3, 0, 1, 3], [2, 0, 3, 1, 4, 2, 1]]
)
UNIFORM = [[[1.0, 2.0], [3.0, 4.0]], [], [[5.0, 6.0]]]


def test_innermost_ragged_axis(mode):
    y = mode(lambda x: tf_ops.cumsum(x, -1))(NESTED)
    assert y.to_list() == [[[1, 3], [3]], [], [[], [4, 9, 15]]]


def test_dense_axis_inside(mode):
    y = mode(lambda x: tf_ops.cumsum(x, 2))(tf.ragged.constant(UNIFORM, ragged_rank=1))
    assert y.to_list() == [[[1, 3], [3, 7]], [], [[5, 11]]]


@pytest.mark.parametrize("mode", [modes.eager, modes.graph, modes.portable_graph])
def test_outer_axes_when_the_inner_ones_are_uniform_in_fact(mode):
    y = mode(lambda x: tf_ops.cumsum(x, 1))(tf.ragged.constant(UNIFORM))
    assert (y.ragged_rank, y.to_list()) == (2, [[[1, 2], [4, 6]], [], [[5, 6]]])
    y = mode(lambda x: tf_ops.cumsum(x, 0))(tf.ragged.constant([[1, 2], [3, 4]]))
    assert y.to_list() == [[1, 2], [4, 6]]
    y = mode(lambda x: tf_ops.select_channels(x, [1]))(tf.ragged.constant(UNIFORM))
    assert y.to_list() == [[[2], [4]], [], [[6]]]


def by_columns(x, scan, fill):
    """The scan of the padded tensor, in which `fill` changes nothing."""
    is_real = x.with_flat_values(tf.ones_like(x.flat_values, tf.bool)).to_tensor().numpy()
    return scan(x.to_tensor(fill).numpy())[is_real].reshape(x.flat_values.shape)


@pytest.mark.thorough
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, True)])
def test_an_outer_axis_is_scanned_column_by_column(mode, axis, exclusive, reverse):
    def run(x):
        def scan(values):
            return tf_ops.cumprod(x.with_flat_values(values), axis, exclusive, reverse)

        return scan(x.flat_values), gradient(scan, x.flat_values)

    def expected(values):
        scan = functools.partial(
            reference.scan, "prod", axis=axis, exclusive=exclusive, reverse=reverse
        )
        return by_columns(DEEP.with_flat_values(values), scan, 1)

    y, dx = mode(run)(DEEP)
    values = DEEP.flat_values.numpy()
    assert y.nested_row_splits[1].numpy().tolist() == DEEP.nested_row_splits[1].numpy().tolist()
    assert_close(y, expected(values))
    assert_close(dx, reference.finite_differences(lambda v: expected(v).sum(), values))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_any_axis_of_cumsum_is_as_tensorflows(axis):
    for flags in itertools.product([False, True], repeat=2):
        for x in (DEEP, NESTED):
            assert_close(tf_ops.cumsum(x, axis, *flags), tf.math.cumsum(x, axis, *flags))


@pytest.mark.parametrize("mode", [modes.eager, modes.graph, modes.xla, modes.portable_graph])
def test_columns_take_states_and_give_indices(mode):
    x = tf.ragged.constant([[1.0, 9.0, 2.0], [], [3.0], [0.0, 9.0, 1.0]])
    run = mode(lambda x, state: tf_ops.cummax(x, 0, initial_state=state, return_indices=True))
    y, indices = run(x, tf.constant([2.0, 0.0, 5.0]))
    assert y.to_list() == [[2, 9, 5], [], [3], [3, 9, 5]]
    assert indices.to_list() == [[-1, 0, -1], [], [2], [2, 3, -1]]

    state = tf.ragged.constant([[10.0, 20.0], [], [30.0, 40.0, 50.0]])
    y = mode(lambda x, state: tf_ops.cumsum(x, 1, initial_state=state))(NESTED, state)
    assert y.to_list() == [[[11, 22], [14]], [], [[], [34, 45, 56]]]


def test_a_state_must_cover_the_columns():
    for state in ([[1.0, 2.0]] * 3, [[1.0, 2.0, 3.0]] * 2):
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="initial_state"):
            tf_ops.cumsum(NESTED, 1, initial_state=state)


def test_the_recurrence_passes_over_short_rows():
    b = tf.ragged.constant([[1.0, 2.0], [], [3.0], [4.0, 6.0]])
    for mode in (modes.eager, modes.graph):
        h = mode(lambda b: tf_ops.linear_recurrence(0.5, b, 0))(b)
        assert h.to_list() == [[1, 2], [], [3.5], [5.75, 7]]
        h = mode(lambda b: tf_ops.linear_recurrence(b * 2, b, 0))(b)
        assert h.to_list() == [[1, 2], [], [9], [76, 30]]


def test_one_long_row_costs_the_short_ones_nothing():
    """Padded, this would be 40 billion values."""
    x = tf.RaggedTensor.from_row_lengths(tf.ones(400_000), [200_000] + [1] * 200_000)
    assert tf_ops.cumsum(x, 0).values[-1] == 200_001


def test_no_rows(mode):
    x = tf.RaggedTensor.from_row_splits(tf.zeros([0, 2]), tf.constant([0], tf.int64))
    run = mode(lambda x: tf_ops.linear_recurrence(0.5, x, 1, initial_state=tf.zeros([0, 2])))
    assert run(x).to_list() == []


def test_nested_rows_each_take_their_initial_state():
    initial = tf.ragged.constant([[10.0, 20.0], [], [30.0, 40.0]])
    h = tf_ops.linear_recurrence(1, NESTED, 2, initial_state=initial)
    assert h.to_list() == [[[11, 13], [23]], [], [[], [44, 49, 55]]]
    with pytest.raises(ValueError, match="rows of `b`"):
        tf_ops.linear_recurrence(
            1, NESTED, 2, initial_state=tf.ragged.constant([[1.0], [2.0], [3.0, 4.0]])
        )


@pytest.mark.parametrize("shape", [(), (3,), (1, 1, 3), (1, 1)])
def test_dense_gates_broadcast_to_one_step(main_mode, shape):
    rows = random_rows([4, 0, 2], 3)
    a = np.random.default_rng(1).normal(size=shape).astype("float32")
    h = main_mode(lambda a, b: tf_ops.linear_recurrence(a, b, 1))(tf.constant(a), ragged(rows))
    assert_close(h, np.concatenate([reference.recurrence(a.reshape(-1), row, 0) for row in rows]))


def test_ragged_gates_broadcast_across_channels():
    a, b = random_rows([3, 2], 1), random_rows([3, 2], 4, seed=1)
    expected = np.concatenate([reference.recurrence(*pair, 0) for pair in zip(a, b, strict=True)])
    assert_close(tf_ops.linear_recurrence(ragged(a), ragged(b), 1), expected)


def test_ragged_gates_must_have_the_same_rows():
    a, b = ragged(random_rows([3, 2])), ragged(random_rows([2, 3]))
    with pytest.raises(ValueError, match="rows of `b`"):
        tf_ops.linear_recurrence(a, b, 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows of `b`"):
        modes.graph(lambda a, b: tf_ops.linear_recurrence(a, b, 1))(a, b)


@pytest.mark.parametrize("shape", [(), (3,), (5, 1), (2, 1, 3), (2, 5, 1)])
def test_broadcast_gates_get_summed_gradients(main_mode, shape):
    random = np.random.default_rng(0)
    a, b = random.normal(size=shape), random.normal(size=(2, 5, 3))
    recur = lambda a: tf_ops.linear_recurrence(a, b, 1)  # noqa: E731
    da = main_mode(lambda a: gradient(recur, a))(tf.constant(a))
    assert_close(
        da, reference.finite_differences(lambda a: reference.recurrence(a, b, 1).sum(), a), 1e-6
    )


@pytest.mark.parametrize("reverse", [False, True])
def test_a_sequence_in_pieces_equals_the_sequence_whole(reverse):
    random = np.random.default_rng(0)
    a, b = random.uniform(-1.1, 1.1, (2, 50_000, 3)), random.normal(size=(2, 50_000, 3))
    cuts, order = [0, 1, 17, 40_000, 50_000], -1 if reverse else 1
    state, pieces = None, []
    for steps in list(map(slice, cuts, cuts[1:]))[::order]:
        pieces.append(
            tf_ops.linear_recurrence(a[:, steps], b[:, steps], 1, reverse, initial_state=state)
        )
        state = pieces[-1][:, 0 if reverse else -1]
    assert_close(tf.concat(pieces[::order], 1), tf_ops.linear_recurrence(a, b, 1, reverse), 1e-11)
