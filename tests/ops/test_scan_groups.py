import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.support import assert_close, gradient, op_types

RANDOM = np.random.default_rng(0)
X, W1, W2 = RANDOM.normal(size=(10, 11)), RANDOM.normal(size=(11, 7)) / 3, RANDOM.normal(size=7)
SPLITS = [0, 1, 3, 4, 8, 10]  # The groups [0, 1, 1, 2, 3, 3, 3, 3, 4, 4].


def in_cond(fn):
    return lambda *inputs: tf.cond(
        tf.reduce_sum(inputs[0]) < 1e9, lambda: fn(*inputs), lambda: 0 * tf.reduce_sum(inputs[0])
    )


# Each is (what wraps the loss, what wraps the loss and its gradient).
WAYS = pytest.mark.parametrize(
    ("inner", "outer"),
    [
        (modes.eager, modes.eager),
        (modes.eager, modes.graph),
        (tf.function, modes.eager),
        (in_cond, tf.function),
        (modes.eager, modes.xla),
        (in_cond, modes.xla),
        (modes.xla, modes.eager),
    ],
    ids=["eager", "graph", "function_under_tape", "cond", "xla", "xla_cond", "xla_under_tape"],
)


def analytic(x, w1, w2, init, splits, decay, reverse):
    """The loss sum(ys) for h = decay h + sum(tanh(group @ w1) @ w2), y = h, and its gradients."""
    count = len(splits) - 1
    remaining = np.arange(1, count + 1) if reverse else np.arange(count, 0, -1)
    reach = np.array([sum(decay**k for k in range(n)) for n in remaining])
    weights, hidden = np.repeat(reach, np.diff(splits)), np.tanh(x @ w1)
    d_inner = weights[:, None] * w2 * (1 - hidden**2)
    d_init = decay * reach.max()
    return (
        weights @ hidden @ w2 + d_init * init,
        d_inner @ w1.T,
        x.T @ d_inner,
        weights @ hidden,
        d_init,
    )


@WAYS
@pytest.mark.parametrize(
    ("decay", "splits", "reverse"),
    [(0, SPLITS, False), (0.5, SPLITS, False), (0.5, [0, 0, 4, 4, 10, 10], True)],
    ids=["stateless", "carry", "empty_groups_reversed"],
)
def test_gradients_match_the_derivation(inner, outer, decay, splits, reverse):
    w1 = tf.Variable(W1)

    def loss(x, w2, init, splits):
        def step(h, group):
            y = tf.reduce_sum(tf.tensordot(tf.tanh(group @ w1), w2, 1))
            return (None, y) if h is None else (decay * h + y,) * 2

        groups = tf.RaggedTensor.from_row_splits(x, splits, validate=False)
        return tf.reduce_sum(tf_ops.scan_groups(step, init if decay else None, groups, reverse)[1])

    def run(x, w2, init, splits):
        with tf.GradientTape() as tape:
            tape.watch([x, w2, init])
            value = inner(loss)(x, w2, init, splits)
        return value, *tape.gradient(value, [x, w1, w2, init], unconnected_gradients="zero")

    results = outer(run)(*map(tf.constant, (X, W2, np.float64(0.7), np.array(splits))))
    for actual, wanted in zip(
        results, analytic(X, W1, W2, 0.7, splits, decay, reverse), strict=True
    ):
        assert_close(actual, wanted, 1e-10)


def nonlinear_loss(x, w, init):
    def step(h, group):
        hidden = tf.tanh(group @ w + h)
        weights = tf.exp(hidden) / tf.reduce_sum(tf.exp(hidden), 0)
        pooled = tf.reduce_sum(hidden * weights, 0) + tf.reduce_mean(hidden, 0)
        return pooled, tf.reduce_sum(h * pooled)

    final, ys = tf_ops.scan_groups(step, init, tf.RaggedTensor.from_row_splits(x, SPLITS))
    return tf.reduce_sum(tf.sin(final)) + tf.reduce_sum(ys**2)


def numpy_nonlinear_loss(x, w, h):
    total = 0
    for group in np.split(x, SPLITS[1:-1]):
        hidden = np.tanh(group @ w + h)
        pooled = (hidden * np.exp(hidden)).sum(0) / np.exp(hidden).sum(0) + hidden.mean(0)
        total, h = total + (h @ pooled) ** 2, pooled
    return total + np.sin(h).sum()


INPUTS = [X, W1, W2]
DIRECTIONS = [np.cos(3 * x) / 10 for x in INPUTS]


def along_directions(fn):
    def slope(*inputs):
        return sum(
            tf.reduce_sum(g * v) for g, v in zip(gradient(fn, *inputs), DIRECTIONS, strict=True)
        )

    return slope


def numpy_slope(*inputs):
    return reference.directional_derivative(numpy_nonlinear_loss, inputs, DIRECTIONS, 1e-4)


@pytest.mark.thorough
@WAYS
def test_a_step_that_depends_on_its_group_size(inner, outer):
    slope = outer(along_directions(inner(nonlinear_loss)))(*map(tf.constant, INPUTS))
    assert_close(slope, numpy_slope(*INPUTS), 1e-6)


@pytest.mark.thorough
@WAYS
def test_second_derivatives(inner, outer):
    curvature = outer(along_directions(along_directions(inner(nonlinear_loss))))(
        *map(tf.constant, INPUTS)
    )
    assert_close(
        curvature, reference.directional_derivative(numpy_slope, INPUTS, DIRECTIONS, 1e-4), 1e-5
    )


def test_forward_mode_is_exact_or_raises():
    def run(loss):
        inputs = list(map(tf.constant, INPUTS))
        with tf.autodiff.ForwardAccumulator(
            inputs, list(map(tf.constant, DIRECTIONS))
        ) as accumulator:
            value = loss(*inputs)
        return accumulator.jvp(value)

    assert_close(run(nonlinear_loss), numpy_slope(*INPUTS), 1e-6)
    assert_close(run(tf.function(nonlinear_loss)), numpy_slope(*INPUTS), 1e-6)
    with pytest.raises(ValueError, match="forward mode"):
        tf.function(run)(nonlinear_loss)


GROUPS = tf.ragged.constant([[1.0, 2.0], [], [3.0]])


@pytest.mark.parametrize("mode", [modes.eager, modes.graph, modes.xla])
def test_nests_integer_carries_and_no_groups(mode):
    def step(carry, group):
        return {"n": carry["n"] + tf.size(group[0])}, [
            carry["n"],
            tf.reduce_sum(group[0] * group[1]),
        ]

    run = mode(lambda groups: tf_ops.scan_groups(step, {"n": 0}, (groups, groups)))
    final, (before, squares) = run(GROUPS)
    assert (final["n"], list(before), list(squares)) == (3, [0, 2, 2], [5, 0, 9])
    final, (before, squares) = run(GROUPS[:0])
    assert (final["n"], before.shape, squares.shape) == (0, [0], [0])


@pytest.mark.parametrize("wrap", [modes.eager, tf.function])
def test_steps_that_cannot_be_recomputed_are_refused(wrap):
    counter, dropout = tf.Variable(0.0), keras.layers.Dropout(0.5)
    for noisy in [
        lambda: tf.random.normal([]),
        lambda: counter.assign_add(1.0),
        lambda: dropout(tf.ones([]), training=True),
        tf.function(lambda: tf.cond(counter > 0, lambda: tf.random.uniform([]), lambda: 0.0)),
    ]:
        with pytest.raises(ValueError, match="recomputed"):
            wrap(lambda noisy=noisy: tf_ops.scan_groups(lambda h, g: (h, noisy()), None, GROUPS))()
    assert counter == 0


@pytest.mark.parametrize("wrap", [modes.eager, tf.function])
def test_vectorized_map_and_jacobian(wrap):
    def totals(values):
        return tf_ops.scan_groups(
            lambda h, g: (h + tf.reduce_sum(g**2),) * 2, 0.0, GROUPS.with_values(values)
        )[1]

    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = totals(x)
        return tf.vectorized_map(totals, tf.stack([x, 2 * x])), tape.jacobian(y, x)

    mapped, jacobian = wrap(run)(GROUPS.values)
    assert_close(mapped, [[5, 5, 14], [20, 20, 56]])
    assert_close(jacobian, [[2, 4, 0], [2, 4, 0], [2, 4, 6]])


def test_outside_xla_no_step_copies_all_the_groups():
    def scan(values):
        groups = GROUPS.with_values(values)
        return tf_ops.scan_groups(lambda h, g: (h + tf.reduce_sum(g),) * 2, 0.0, groups)[1]

    traced = tf.function(lambda x: gradient(scan, x)).get_concrete_function(GROUPS.values)
    assert_close(traced(GROUPS.values), [3, 3, 1])
    assert "TensorScatterUpdate" not in op_types(traced)


def test_a_variable_that_changes_before_the_gradient_is_noticed():
    scale = tf.Variable(2.0)

    def run():
        with tf.GradientTape() as tape:
            final, _ = tf_ops.scan_groups(lambda h, g: (h * scale, None), 1.0, GROUPS)
        scale.assign_add(1.0)
        return tape.gradient(final, scale)

    assert run() == 3 * 2**2
    for mode in (tf.function, modes.xla) if tf_ops.build_info()["native"] else (tf.function,):
        with pytest.raises(tf.errors.InvalidArgumentError, match="was updated"):
            mode(run)()


def test_in_a_layer_that_trains_and_exports(tmp_path):
    class Pool(keras.layers.Layer):
        def build(self, _):
            self.dense = keras.layers.Dense(1)
            self.dense.build((None, 2))

        def call(self, x):
            groups = tf.RaggedTensor.from_row_lengths(x[0], [1, 3])
            _, ys = tf_ops.scan_groups(lambda h, g: (h, tf.reduce_sum(self.dense(g))), None, groups)
            return ys[tf.newaxis]

    model, x = keras.Sequential([keras.Input((4, 2)), Pool()]), np.float32(X[None, :4, :2])
    model.compile(keras.optimizers.SGD(0.02), "mse")
    losses = model.fit(x, np.ones((1, 2)), epochs=20).history["loss"]
    assert losses[-1] < 0.8 * losses[0]
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    assert_close(loaded.serve(x), model(x))
