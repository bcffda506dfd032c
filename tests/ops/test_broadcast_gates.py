"""A gate that broadcasts is read in place."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.support import assert_close, gradient, needs_native_build

SHAPE = (4, 50, 3, 8)
GATE_SHAPES = [(), (8,), (3, 1), (4, 50, 1, 1), (4, 1, 3, 8), (50, 3, 8), (4, 1, 3, 1), (50, 1, 8)]


def both_ways(a, b, dh):
    with tf.GradientTape() as tape:
        tape.watch([a, b])
        h = tf_ops.linear_recurrence(a, b, 1)
    return h, *tape.gradient(h, [a, b], dh)


@needs_native_build
@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16, tf.complex64])
@pytest.mark.parametrize("gate_shape", GATE_SHAPES, ids=str)
def test_only_h_and_db_have_the_size_of_b(dtype, gate_shape):
    b = tf.zeros(SHAPE, dtype)
    graph = tf.function(both_ways).get_concrete_function(tf.zeros(gate_shape), b, b).graph
    made = [op for op in graph.get_operations() if op.type not in ("Placeholder", "Identity")]
    sizes = [(op.type, y.shape.num_elements()) for op in made for y in op.outputs]
    assert [name for name, size in sizes if size is None or size >= np.prod(SHAPE)] == [
        "KerasScan>LinearRecurrenceV2",
        "KerasScan>LinearRecurrenceGradV2",
    ]


@pytest.mark.parametrize("mode", [modes.eager, modes.emulated_gpu])
@pytest.mark.parametrize("gate_shape", GATE_SHAPES, ids=str)
def test_any_axes_may_repeat(mode, gate_shape):
    random = np.random.default_rng(0)
    a, (b, dh) = random.uniform(-1, 1, gate_shape), random.normal(size=(2, *SHAPE))
    results = mode(both_ways)(*map(tf.constant, (a, b, dh)))
    expected = [reference.recurrence(a, b, 1), *reference.recurrence_gradients(a, b, dh, 1)]
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(actual, wanted, 1e-11)


def test_a_gate_that_no_step_reads_has_a_gradient_of_zero(mode):
    def run(a, b):
        return gradient(lambda a: tf_ops.linear_recurrence(a, b, 1), a)

    for b in (tf.zeros([2, 0, 3]), tf.fill([2, 1, 3], np.nan)):
        assert_close(mode(run)(tf.ones(3), b), np.zeros(3))


@needs_native_build
def test_too_many_changes_between_kept_and_repeated_axes_are_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 8 stretches"):
        tf_ops.linear_recurrence(tf.ones([2, 1] * 5), tf.ones([2] * 10), 0)
