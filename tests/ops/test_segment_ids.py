"""Ids that all lines share, and ids that cover axes after the scanned one."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.support import assert_close, assert_equal, gradient

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("axis", [2, -2])
def test_one_vector_serves_every_line(mode, axis):
    x, ids = RANDOM.normal(size=(2, 3, 5, 2)), np.array([0, 0, 1, 1, 0], "int32")
    y = mode(lambda x, ids: tf_ops.cumsum(x, axis, segment_ids=ids))(*map(tf.constant, (x, ids)))
    assert_close(y, reference.scan("sum", x, 2, segment_ids=np.broadcast_to(ids, (2, 3, 5))))


@pytest.mark.parametrize("gate_shape", [(), (6, 3, 1), (3, 2)])
def test_returns_over_time_major_episodes(mode, gate_shape):
    rewards, last_values = RANDOM.normal(size=(6, 3, 2)), RANDOM.normal(size=(3, 2))
    discounts, episodes = RANDOM.random(gate_shape), RANDOM.integers(2, size=(6, 3))

    def run(ids, *inputs):
        def returns(a, b, state):
            return tf_ops.linear_recurrence(a, b, 0, True, initial_state=state, segment_ids=ids)

        return returns(*inputs), *gradient(returns, *inputs)

    def expected(a, b, state):
        gates = np.broadcast_to(a, b.shape)
        by_environment = [
            reference.recurrence(
                gates[:, e], b[:, e], 0, True, state[e], segment_ids=episodes[:, e]
            )
            for e in range(3)
        ]
        return np.stack(by_environment, 1)

    inputs = [np.asarray(discounts), rewards, last_values]
    h, *gradients = mode(run)(*map(tf.constant, [episodes, *inputs]))
    assert_close(h, expected(*inputs))
    for i, found in enumerate(gradients):
        loss = lambda x, i=i: expected(*inputs[:i], x, *inputs[i + 1 :]).sum()  # noqa: E731
        assert_close(found, reference.finite_differences(loss, inputs[i]))


@pytest.mark.parametrize("wrap", [modes.eager, modes.graph, "unknown rank"])
def test_ids_may_differ_in_every_later_axis(wrap):
    x, ids = RANDOM.normal(size=(2, 5, 3, 2, 4)), RANDOM.integers(2, size=(2, 5, 3, 2))

    def run(x):
        return tf_ops.cummax(x, 1, segment_ids=ids, return_indices=True)

    signature = [tf.TensorSpec(None, tf.float64)]
    run = tf.function(run, input_signature=signature) if wrap == "unknown rank" else wrap(run)
    y, indices = run(tf.constant(x))
    moved = {"x": np.moveaxis(x, 1, 3), "axis": 3, "segment_ids": np.moveaxis(ids, 1, 3)}
    assert_equal(y, np.moveaxis(reference.scan("max", **moved), 3, 1))
    assert_equal(indices, np.moveaxis(reference.indices("max", **moved), 3, 1))
