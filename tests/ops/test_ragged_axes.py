"""Ragged tensors of any depth, on each axis that can be scanned."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.support import assert_close, gradient, ragged, random_rows

NESTED = tf.ragged.constant([[[1.0, 2.0], [3.0]], [], [[], [4.0, 5.0, 6.0]]])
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


def test_an_outer_axis_over_uneven_rows_names_the_axes_that_work():
    with pytest.raises(ValueError, match="from axis 2 on"):
        tf_ops.cumsum(NESTED, 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="from axis 2 on"):
        modes.graph(lambda x: tf_ops.cumsum(x, 1))(NESTED)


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
