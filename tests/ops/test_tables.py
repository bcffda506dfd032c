"""Steps that read an embedding table, in either loop."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.support import assert_close, gradient

WORDS = 11
TABLE = np.random.default_rng(0).normal(size=(WORDS, 2))
DIRECTION = np.cos(TABLE)
ROWS = [[3, 1, 3], [], [4, 1]]
IDS = tf.ragged.constant(ROWS)


def across_rows(look_up):
    def step(h, ids):
        return tf.tanh(h + tf.reduce_sum(look_up(ids), 0)), None

    return tf.reduce_sum(tf_ops.scan_groups(step, tf.zeros(2, tf.float64), IDS)[0])


def within_rows(look_up):
    def step(h, ids):
        return tf.tanh(h + look_up(ids)), None

    return tf.reduce_sum(tf_ops.ragged_scan(step, tf.zeros([3, 2], tf.float64), IDS)[0])


def expected_loss(loop, table):
    sequences = [table[row] for row in ROWS]
    if loop is across_rows:
        sequences = [[steps.sum(0) for steps in sequences]]
    total = 0
    for steps in sequences:
        h = np.zeros(2)
        for step in steps:
            h = np.tanh(h + step)
        total += h.sum()
    return total


def expected_gradient(loop, table):
    return reference.finite_differences(lambda table: expected_loss(loop, table), table)


def embedding_layer():
    layer = keras.layers.Embedding(WORDS, 2, dtype="float64", weights=[TABLE])
    return layer.embeddings.value, layer


def variable(read):
    table = tf.Variable(TABLE)
    return table, lambda ids: read(table, ids)


TABLES = {
    "layer": embedding_layer,
    "variable": lambda: variable(tf.gather),
    "read_twice": lambda: variable(
        lambda t, i: (tf.gather(t, i) + tf.nn.embedding_lookup(t, i)) / 2
    ),
}
LOOPS = pytest.mark.parametrize("loop", [across_rows, within_rows])


def table_sized_ops_in_loops(function):
    library = function.graph.as_graph_def(add_shapes=True).library.function
    return {
        node.op
        for body in library
        for node in body.node_def
        for shape in node.attr["_output_shapes"].list.shape
        if [size.size for size in shape.dim] == list(TABLE.shape)
    } - {"Identity", "IdentityN", "ReadVariableOp"}


@LOOPS
@pytest.mark.parametrize("kind", TABLES)
def test_the_gradient_is_made_dense_once_after_the_loop(loop, kind):
    table, look_up = TABLES[kind]()
    traced = tf.function(lambda: gradient(lambda _: loop(look_up), table)).get_concrete_function()
    assert isinstance(traced(), tf.Tensor)
    assert_close(traced(), expected_gradient(loop, TABLE), 1e-7)
    assert table_sized_ops_in_loops(traced) <= {"PartitionedCall", "StatefulPartitionedCall"}


@pytest.mark.thorough
@LOOPS
def test_second_derivatives_of_a_table_that_is_also_read_whole(loop):
    def loss(table):
        return loop(lambda ids: tf.gather(table, ids)) * loop(
            lambda ids: tf.gather(table, ids) + 0 * tf.reduce_sum(table)
        )

    slope = lambda table: tf.reduce_sum(gradient(loss, table) * DIRECTION)  # noqa: E731
    expected = reference.directional_derivative(
        lambda t: 2 * expected_loss(loop, t) * expected_gradient(loop, t),
        [TABLE],
        [DIRECTION],
        1e-3,
    )
    assert_close(tf.function(lambda t: gradient(slope, t))(tf.constant(TABLE)), expected, 1e-4)


@LOOPS
def test_forward_mode_around_a_function(loop):
    loss, table = tf.function(lambda t: loop(lambda ids: tf.gather(t, ids))), tf.constant(TABLE)
    with tf.autodiff.ForwardAccumulator(table, tf.constant(DIRECTION)) as accumulator:
        value = loss(table)
    assert_close(accumulator.jvp(value), np.sum(expected_gradient(loop, TABLE) * DIRECTION), 1e-7)


def test_under_xla():
    table, look_up = TABLES["variable"]()
    compiled = modes.xla(lambda: gradient(lambda _: across_rows(look_up), table))
    assert_close(compiled(), expected_gradient(across_rows, TABLE), 1e-7)


def test_a_saved_loop_keeps_its_gradient(tmp_path):
    module = tf.Module()
    module.table, look_up = TABLES["variable"]()
    module.loss = tf.function(lambda: within_rows(look_up), input_signature=[])
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    found = gradient(lambda _: loaded.loss(), loaded.table)
    assert_close(found, expected_gradient(within_rows, TABLE), 1e-7)
