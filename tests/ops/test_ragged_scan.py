import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.support import assert_close, gradient, needs_native_build, ragged, random_rows

MODES = pytest.mark.parametrize("mode", [modes.eager, modes.graph, modes.portable_graph])
LENGTHS = [3, 0, 5, 1, 5, 2]


def numpy_loop(w, init, values, lengths, reverse):
    finals, ys = [], []
    for h, row in zip(init, np.split(values, np.cumsum(lengths))[:-1], strict=True):
        outputs = []
        for x in row[::-1] if reverse else row:
            h = np.tanh(h @ w + x)
            outputs.append(2 * h)
        finals.append(h)
        ys += outputs[::-1] if reverse else outputs
    return np.reshape(finals, init.shape), np.reshape(ys, values.shape)


def tensorflow_loop(w, init, values, lengths, reverse):
    def step(h, x):
        h = tf.tanh(h @ w + x)
        return h, 2 * h

    xs = tf.RaggedTensor.from_row_lengths(values, tf.cast(lengths, tf.int64))
    final, ys = tf_ops.ragged_scan(step, init, xs, reverse)
    return final, ys.values


def draw_inputs(lengths):
    random = np.random.default_rng(0)
    return [random.normal(size=(rows, 2)) for rows in (2, len(lengths), sum(lengths))]


def numpy_loss(*inputs, lengths=LENGTHS, reverse=False):
    return sum(np.sin(part).sum() for part in numpy_loop(*inputs, np.array(lengths, int), reverse))


def loss(*inputs, lengths=LENGTHS, reverse=False):
    return sum(tf.reduce_sum(tf.sin(part)) for part in tensorflow_loop(*inputs, lengths, reverse))


@MODES
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("lengths", [LENGTHS, [1], [0, 0], []], ids=str)
def test_values_and_gradients_match_a_loop_over_each_row(mode, reverse, lengths):
    inputs, options = draw_inputs(lengths), {"lengths": lengths, "reverse": reverse}

    def run(*inputs):
        return *tensorflow_loop(*inputs, **options), *gradient(
            lambda *xs: loss(*xs, **options), *inputs
        )

    expected = list(numpy_loop(*inputs, np.array(lengths, int), reverse))
    for i, x in enumerate(inputs):
        expected.append(
            reference.finite_differences(
                lambda x, i=i: numpy_loss(*inputs[:i], x, *inputs[i + 1 :], **options), x
            )
        )
    for actual, wanted in zip(mode(run)(*map(tf.constant, inputs)), expected, strict=True):
        assert_close(actual, wanted, 1e-7)


@pytest.mark.parametrize("mode", [modes.eager, modes.graph])
@pytest.mark.parametrize("order", ["second", "forward"])
def test_higher_derivatives_are_exact_or_raise(mode, order):
    inputs = draw_inputs(LENGTHS)
    directions = [np.cos(3 * x) for x in inputs]

    def slope(*inputs):
        parts = zip(gradient(loss, *inputs), directions, strict=True)
        return sum(tf.reduce_sum(g * v) for g, v in parts)

    def run(*inputs):
        if order == "second":
            parts = zip(gradient(slope, *inputs), directions, strict=True)
            return sum(tf.reduce_sum(g * v) for g, v in parts)
        with tf.autodiff.ForwardAccumulator(
            list(inputs), list(map(tf.constant, directions))
        ) as accumulator:
            value = loss(*inputs)
        return accumulator.jvp(value)

    def numpy_slope(*inputs):
        return reference.directional_derivative(numpy_loss, inputs, directions, 1e-4)

    expected = numpy_slope(*inputs)
    if order == "second":
        expected = reference.directional_derivative(numpy_slope, inputs, directions, 1e-4)
    if (order, mode) == ("forward", modes.graph):
        with pytest.raises(ValueError, match="forward mode"):
            mode(run)(*map(tf.constant, inputs))
    else:
        assert_close(mode(run)(*map(tf.constant, inputs)), expected, 1e-5)


@MODES
def test_nests_and_only_real_steps(mode):
    def step(carry, x):
        count = carry["count"] + 1
        batch = tf.fill(tf.shape(count), tf.size(count))
        return {"count": count, "row": carry["row"]}, (batch, x[0] + x[1] + carry["row"])

    init = {"count": tf.zeros(3, tf.int32), "row": tf.constant([10.0, 20.0, 30.0])}
    xs = tf.ragged.constant([[1.0, 2.0, 3.0], [], [4.0]])
    final, (batches, ys) = mode(lambda init, xs: tf_ops.ragged_scan(step, init, (xs, xs)))(init, xs)
    assert final["count"].numpy().tolist() == [3, 0, 1]
    assert batches.to_list() == [[2, 1, 1], [], [2]]
    assert ys.to_list() == [[12, 14, 16], [], [38]]


@pytest.mark.parametrize("mode", [modes.eager, modes.graph])
def test_gradients_reach_variables_inside_a_cond(mode):
    scale, xs = tf.Variable(2.0), tf.ragged.constant([[1.0, 2.0], [3.0]])

    def run(flag):
        scan = lambda: tf_ops.ragged_scan(lambda h, x: (h * scale + x, h), tf.ones(2), xs)[0]  # noqa: E731
        with tf.GradientTape() as tape:
            final = tf.cond(flag, scan, lambda: tf.zeros(2))
        return tape.gradient(final, scale)

    assert mode(run)(tf.constant(True)) == (2 * 2 + 1) + 1  # Of s^2 + s + 2, and of s + 3.


def test_xla_is_refused():
    with pytest.raises(ValueError, match="jit_compile=False"):
        modes.xla(lambda *inputs: loss(*inputs))(*map(tf.constant, draw_inputs(LENGTHS)))


@pytest.mark.parametrize("wrap", [modes.eager, tf.function])
@pytest.mark.parametrize(
    ("step", "init", "error", "message"),
    [
        (lambda h, x: h, tf.zeros([2, 3]), TypeError, r"\(carry, y\)"),
        (lambda h, x: ((h, h), x), tf.zeros([2, 3]), ValueError, "structure, types and shapes"),
        (lambda h, x: (h[:, :1], x), tf.zeros([2, 3]), ValueError, "structure, types and shapes"),
        (lambda h, x: (h, 1.0), tf.zeros([2, 3]), ValueError, "each running row"),
        (
            lambda h, x: (h, x[:1]),
            tf.zeros([2, 3]),
            tf.errors.InvalidArgumentError,
            "each running row",
        ),
        (lambda h, x: (h, x), tf.zeros([5, 3]), ValueError, "one entry for each row"),
    ],
)
def test_misuse_is_named(wrap, step, init, error, message):
    with pytest.raises(error, match=message):
        wrap(lambda xs: tf_ops.ragged_scan(step, init, xs))(ragged(random_rows([2, 1], 3)))


def test_dense_input_and_bad_splits_are_refused():
    with pytest.raises(TypeError, match="ragged tensor"):
        tf_ops.ragged_scan(lambda h, x: (h, x), None, tf.ones([2, 2]))
    xs = tf.RaggedTensor.from_row_splits(
        tf.ones(3), tf.constant([0, 2, 1, 3], tf.int64), validate=False
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="row_splits"):
        tf_ops.ragged_scan(lambda h, x: (h, x), None, xs)


@needs_native_build  # The portable build refuses too, in TensorFlow's words.
def test_vectorizing_it_in_a_graph_is_refused_with_the_remedy():
    def products(values):
        rows = tf.RaggedTensor.from_row_splits(values, [0, 1, 3], validate=False)
        return tf_ops.ragged_scan(lambda h, x: (h * x, h * x), tf.ones(2), rows)[1].values

    @tf.function
    def jacobian(x, vectorizes):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = products(x)
        return tape.jacobian(y, x, experimental_use_pfor=vectorizes)

    x = tf.constant([2.0, 3, 4])
    with pytest.raises(ValueError, match="ragged_scan` cannot be vectorized"):
        tf.vectorized_map(products, tf.stack([x, x]))
    with pytest.raises(ValueError, match="experimental_use_pfor"):
        jacobian(x, True)
    assert_close(jacobian(x, False), [[1, 0, 0], [0, 1, 0], [0, 4, 3]])
