"""Cells against Keras's own RNN, on each sequence alone."""

import functools

import jax
import keras
import numpy as np
import pytest

import keras_layers as kl
from tests.layers.catalogue import FEATURES
from tests.on_jax.support import (
    IDS,
    IS_REAL,
    Penalizing,
    assert_close,
    drawn,
    masked,
    segments,
    steps,
    weights_of,
    with_weights,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")  # Keras's RNNs.

L = keras.layers
CELLS = {
    "lstm": L.LSTMCell,
    "gru": L.GRUCell,
    "gru_reset_before": functools.partial(L.GRUCell, reset_after=False),
    "simple_rnn": functools.partial(L.SimpleRNNCell, activation="relu", use_bias=False),
    "stack": lambda units, **options: L.StackedRNNCells(
        [L.GRUCell(4, **options), L.LSTMCell(units, **options)]
    ),
    "general": functools.partial(L.LSTMCell, activation="softsign"),
}


def built(layer):
    layer(keras.Input((None, FEATURES)))
    return layer


def with_gradients(layer, function, *inputs):
    """Its results, and the gradients of their squares in the weights and the inputs."""

    @jax.jit
    def run(*arguments):
        results, pull_back = jax.vjp(with_weights(layer, function), *arguments)
        return results, pull_back(results)

    return run(weights_of(layer), *inputs)


@pytest.mark.parametrize("name", CELLS)
def test_outputs_states_and_gradients_on_masked_rows(name):
    cell, backwards = CELLS[name](2), name in ("gru", "general")
    options = {"return_state": True, "go_backwards": backwards, "zero_output_for_mask": True}
    ours, stock = built(kl.RaggedScan(cell, **options)), built(L.RNN(cell, True, **options))
    states = jax.tree.map(lambda x: drawn(*x.shape), cell.get_initial_state(len(IS_REAL)))

    def results(layer, x):
        return with_gradients(
            cell, lambda x, s: layer(x, s, mask=jax.numpy.array(IS_REAL)), x, states
        )

    assert_close(results(ours, steps()), results(stock, np.nan_to_num(steps())))


@pytest.mark.parametrize("name", ["lstm", "general"])
def test_each_segment_starts_afresh(name):
    cell = CELLS[name](2)
    ours, stock = built(kl.RaggedScan(cell)), built(L.RNN(cell, True))
    y = jax.jit(lambda x: ours(masked(x, IS_REAL), segment_ids=IDS))(steps())
    for row, slots in segments(IS_REAL, IDS):
        assert_close(y[row, slots], stock(steps()[row, slots][None])[0])


@pytest.mark.parametrize("name", ["lstm", "gru", "gru_reset_before", "simple_rnn", "general"])
def test_dropout_equals_the_stock_layers_from_the_same_seed(name):
    cells = [CELLS[name](3, dropout=0.3, recurrent_dropout=0.4, seed=7) for _ in range(2)]
    ours, stock = built(kl.RaggedScan(cells[0])), built(L.RNN(cells[1], True))
    stock.set_weights(ours.get_weights())
    x = drawn(4, 6, FEATURES)
    actual, expected = (
        with_gradients(layer, functools.partial(layer, training=True), x) for layer in (ours, stock)
    )
    assert_close(actual, expected)
    assert not np.allclose(actual[0], ours(x), atol=1e-3)


@pytest.mark.parametrize("activation", ["linear", "leaky_relu"], ids=["fused", "general"])
def test_each_segment_and_each_step_of_fit_has_a_dropout_mask_of_its_own(activation):
    """The outputs are the masks."""
    weights = {"kernel_initializer": "identity", "recurrent_initializer": "zeros"}
    layer = kl.RaggedScan(L.SimpleRNNCell(32, activation, dropout=0.5, **weights))
    x, ids = np.ones((1, 4, 32), "float32"), np.array([[0, 0, 1, 1]])
    y = np.asarray(layer(x, segment_ids=ids, training=True))[0]
    assert set(y.flat) == {0, 2}
    assert (y[0] == y[1]).all() and (y[2] == y[3]).all() and (y[1] != y[2]).any()

    model = keras.Sequential([keras.Input((None, 32)), layer])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    assert len(set(model.fit(x, drawn(1, 4, 32), epochs=3).history["loss"])) == 3


def test_a_bidirectional_tagger_trains_as_the_stock_one():
    def losses(rnn, loss, weights=None):
        keras.utils.set_random_seed(0)
        layers = [L.Embedding(5, 4, mask_zero=True), L.Bidirectional(rnn), L.Dense(5, "softmax")]
        model = keras.Sequential([keras.Input((None,), dtype="int32"), *layers])
        model.set_weights([drawn(*weight.shape) for weight in model.weights])
        model.compile("adam", loss)
        words = np.random.default_rng(0).integers(1, 5, IS_REAL.shape) * IS_REAL
        history = model.fit(words, words[:, ::-1], epochs=4, shuffle=False, sample_weight=weights)
        return history.history["loss"]

    name = "sparse_categorical_crossentropy"
    ours = losses(kl.RaggedScan(L.LSTMCell(3)), kl.RaggedLoss(name))
    # The stock layer drops the mask, so weights stand for it.
    assert_close(ours, losses(L.LSTM(3, return_sequences=True), name, IS_REAL / IS_REAL.mean()))


class Holder(L.Layer):
    """A cell that sums what another layer makes of its steps."""

    state_size = FEATURES

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def build(self, shape):
        self.inner.build(shape)

    def call(self, x, states, training=False):
        y = states[0] + self.inner(x, training=training)
        return y, [y]


def test_a_cells_activity_is_that_of_its_real_steps():
    dense = L.Dense(FEATURES, bias_initializer="ones", activity_regularizer="l2")
    layer = built(kl.RaggedScan(Holder(dense)))
    layer(masked(steps(), IS_REAL))
    kernel, bias = dense.get_weights()
    expected = 0.01 * np.sum((steps()[IS_REAL] @ kernel + bias) ** 2) / len(IS_REAL)
    assert_close(sum(layer.losses), expected)


def test_a_cell_may_take_statistics_of_even_rows_alone():
    ours, by_hand = L.BatchNormalization(momentum=0.5), L.BatchNormalization(momentum=0.5)
    layer, x = built(kl.RaggedScan(Holder(ours))), drawn(4, 6, FEATURES)
    expected = np.cumsum([by_hand(step, training=True) for step in x.swapaxes(0, 1)], 0)
    assert_close(layer(x, training=True), expected.swapaxes(0, 1))
    assert_close(ours.get_weights(), by_hand.get_weights())
    with pytest.raises(ValueError, match="takes statistics of its batch"):
        layer(masked(x, IS_REAL), training=True)


def test_or_add_a_loss_of_them():
    layer, x = built(kl.RaggedScan(Holder(Penalizing()))), drawn(4, 6, FEATURES)
    layer(x)
    assert_close(sum(layer.losses), np.mean(x**2, (0, 2)).sum())
    with pytest.raises(ValueError, match="adds a loss of its batch"):
        layer(masked(x, IS_REAL))
