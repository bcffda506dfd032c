"""The options that RaggedScan shares with keras.layers.RNN, and inner axes, for any cell."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
from tests import modes
from tests.support import assert_close, assert_equal, flat, masked, ragged, random_rows

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")

L = keras.layers
FEATURES = 3
ROWS = random_rows([3, 0, 5, 1], FEATURES)
MASK = np.array([[1, 0, 1, 1, 0], [0] * 5, [0, 0, 1, 1, 1], [1] * 5], bool)
PADDED = np.stack(random_rows([5] * 4, FEATURES))

fused_or_general = pytest.mark.parametrize("activation", ["tanh", "softsign"])
eager_or_graph = pytest.mark.parametrize(
    "wrap", [lambda fn: fn, tf.function], ids=["eager", "graph"]
)


def with_weights_of(source, layer, shape=PADDED.shape):
    for part in (source, layer):
        part.build(shape)
    layer.set_weights(source.get_weights())
    return layer


def assert_same(actual, expected):
    for found, wanted in zip(*map(tf.nest.flatten, (actual, expected)), strict=True):
        assert_close(found, wanted)


@fused_or_general
@pytest.mark.parametrize("zero_output_for_mask", [False, True])
@pytest.mark.parametrize("go_backwards", [False, True])
@pytest.mark.parametrize("kind", ["SimpleRNN", "GRU", "LSTM"])
def test_weights_move_to_the_stock_layer_and_give_its_outputs(
    kind, go_backwards, zero_output_for_mask, activation
):
    options = {
        "return_sequences": True,
        "return_state": True,
        "go_backwards": go_backwards,
        "zero_output_for_mask": zero_output_for_mask,
    }
    layer = kl.RaggedScan(getattr(L, f"{kind}Cell")(2, activation), **options)
    stock = with_weights_of(layer, getattr(L, kind)(2, activation, **options))
    results = layer(masked(PADDED, MASK))
    assert_same(results, stock(PADDED, mask=tf.constant(MASK)))
    assert_equal(results[0]._keras_mask, MASK[:, ::-1] if go_backwards else MASK)


def test_a_named_step_takes_the_same_options():
    x = masked(np.float32([[1, 2, 9, 3]]), [[1, 1, 0, 1]])
    assert_equal(kl.RaggedScan(go_backwards=True)(x), [[3, 3, 5, 6]])
    assert_equal(kl.RaggedScan(zero_output_for_mask=True)(x), [[1, 3, 0, 6]])
    rows = tf.RaggedTensor.from_row_lengths(tf.constant([[1.0], [2.0], [4.0]]), [2, 1])
    assert_equal(L.Bidirectional(kl.RaggedScan())(rows), [[1, 3], [3, 2], [4, 4]])


@pytest.mark.thorough
@fused_or_general
@pytest.mark.parametrize("return_sequences", [False, True])
@pytest.mark.parametrize("merge_mode", ["concat", "sum"])
def test_bidirectional_on_padded_and_ragged_input(merge_mode, return_sequences, activation):
    options = {"return_sequences": return_sequences, "return_state": True}
    stock = L.Bidirectional(L.LSTM(2, activation, **options), merge_mode)
    layer = L.Bidirectional(kl.RaggedScan(L.LSTMCell(2, activation), **options), merge_mode)
    layer, initial = with_weights_of(stock, layer), list(tf.random.normal([4, 4, 2]))
    y, *states = stock(PADDED, initial_state=initial, mask=tf.constant(MASK))
    assert_same(layer(masked(PADDED, MASK), initial_state=initial), [y, states])
    rows = tf.ragged.boolean_mask(PADDED, MASK)
    expected = y[MASK] if return_sequences else y
    assert_same(tf.function(layer)(rows, initial_state=initial), [expected, states])


@pytest.mark.thorough
@fused_or_general
def test_a_bidirectional_tagger_trains_and_is_saved(activation, tmp_path):
    model = keras.Sequential(
        [
            keras.Input((None, FEATURES), ragged=True),
            L.Bidirectional(kl.RaggedScan(L.GRUCell(4, activation, dropout=0.1))),
            kl.PerStep(L.Dense(1)),
        ]
    )
    model.compile(keras.optimizers.Adam(0.03), kl.RaggedLoss("mse"))
    x = ragged(ROWS)
    before = model.evaluate(x, x[..., :1])
    model.fit(x, x[..., :1], epochs=25)
    assert model.evaluate(x, x[..., :1]) < before / 2
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(x), model(x))
    for portable in (False, True):
        kl.export_saved_model(model, tmp_path / "served", portable=portable)
        loaded = tf.saved_model.load(tmp_path / "served")
        assert_close(loaded.serve(x.values, x.row_splits)["values"], model(x))


@fused_or_general
@eager_or_graph
def test_a_stateful_layer_in_pieces_equals_the_whole(wrap, activation):
    def stack():
        return [L.LSTMCell(4, activation), L.GRUCell(2)]

    whole = kl.RaggedScan(stack())
    layer = with_weights_of(whole, kl.RaggedScan(stack(), stateful=True))
    run, x = wrap(lambda x: layer(x)), ragged(ROWS)
    for _ in range(2):
        assert_close(tf.concat([run(x[:, :1]), run(x[:, 1:3]), run(x[:, 3:])], 1), whole(x))
        layer.reset_state()


def test_a_stateful_model_has_the_stock_weights_trains_and_is_saved(tmp_path):
    stock = L.LSTM(2, return_sequences=True, stateful=True)
    layer = with_weights_of(stock, kl.RaggedScan(L.LSTMCell(2), stateful=True))
    model = keras.Sequential([keras.Input(batch_shape=PADDED.shape), layer])
    model.save(tmp_path / "model.keras")
    kl.export_saved_model(model, tmp_path / "served")
    loaded, served = (
        keras.saving.load_model(tmp_path / "model.keras"),
        tf.saved_model.load(tmp_path / "served"),
    )
    for _ in range(2):
        expected = stock(PADDED)
        assert_same([model.predict(PADDED), loaded(PADDED), served.serve(PADDED)], [expected] * 3)
    assert_same(layer.states, stock.states)
    model.compile("sgd", "mse", jit_compile=layer.supports_jit)
    model.fit(PADDED, np.zeros((4, 5, 2)), shuffle=False)
    stock(PADDED)
    assert_same(layer.states, stock.states)


def test_slow_states_survive_mixed_precision_one_step_at_a_time():
    """With an update gate of sigmoid(6) and a candidate of 1, the state is 1 - gate ** steps."""
    keras.config.set_dtype_policy("mixed_bfloat16")
    layer = kl.RaggedScan(L.GRUCell(1, None, reset_after=False), stateful=True)
    layer.build((1, 1, 1))
    layer.set_weights([np.zeros((1, 3)), np.zeros((1, 3)), np.float32([6, 0, 1])])
    step = tf.function(lambda: layer(tf.zeros([1, 1, 1])))
    for _ in range(600):
        step()
    assert_close(layer.states[0], [[1 - (1 + np.exp(-6.0)) ** -600]], 1e-4)
    assert step().dtype == tf.bfloat16

    start = np.float32([[0.501]])  # Which bfloat16 would round to 0.5.
    layer(tf.zeros([1, 0, 1]), initial_state=start)
    assert_equal(layer.states[0], start)


@pytest.mark.thorough
@fused_or_general
@eager_or_graph
@pytest.mark.parametrize("return_sequences", [False, True])
@pytest.mark.parametrize("form", ["ragged", "ragged_with_mask", "masked"])
def test_each_inner_row_is_one_sequence(form, return_sequences, wrap, activation):
    cell, options = L.LSTMCell(2, activation), {"reverse": True, "return_state": True}
    layer = kl.RaggedScan(cell, axis=2, return_sequences=return_sequences, **options)
    stock = L.RNN(cell, return_sequences=True, return_state=True, go_backwards=True)

    def documents(sentences):
        if form == "masked":
            return tf.reshape(sentences, [2, 2, *sentences.shape[1:]])
        return tf.RaggedTensor.from_row_lengths(sentences, [1, 0, 3])

    words, mask = tf.constant(PADDED), tf.constant(MASK)
    initial = list(tf.random.normal([2, 4, 2]))
    y, *states = stock(words, initial_state=initial, mask=mask)
    y = y[:, ::-1] if return_sequences else y[:, -1]
    if form == "ragged":
        words, y = tf.ragged.boolean_mask(words, mask), y[mask] if return_sequences else y
    elif form == "ragged_with_mask":
        words, mask = tf.RaggedTensor.from_tensor(words), tf.RaggedTensor.from_tensor(mask)
    given = None if form == "ragged" else documents(mask)
    results = wrap(layer)(documents(words), list(map(documents, initial)), given)
    for found, wanted in zip(results, [y, *states], strict=True):
        assert_close(flat(found).reshape(wanted.shape), wanted)
        assert isinstance(found, tf.RaggedTensor) == (form != "masked")
    assert [len(found.shape) for found in results] == [3 + return_sequences, 3, 3]


def test_a_masked_inner_row_reaches_no_gradient():
    layer = kl.RaggedScan(keras.layers.GRUCell(2), axis=2, return_sequences=False)
    real = tf.random.normal([1, 1, 3, 2])

    def gradients(x, mask=None):
        with tf.GradientTape() as tape:
            y = layer(x, mask=mask)[0][0]
        return tape.gradient(y, layer.trainable_weights)

    padded = tf.concat([real, real * np.nan], 1)
    for x in (padded, tf.RaggedTensor.from_tensor(padded, ragged_rank=2)):
        mask = tf.constant([[True, False]]) if x is padded else tf.ragged.constant([[True, False]])
        for actual, expected in zip(gradients(x, mask), gradients(real), strict=True):
            assert_close(actual, expected)


def test_both_directions_over_inner_rows():
    both = L.Bidirectional(kl.RaggedScan(L.GRUCell(2)))
    model = keras.Sequential([keras.Input((None, None, FEATURES), ragged=True), kl.PerStep(both)])
    assert_close(model(tf.RaggedTensor.from_row_lengths(ragged(ROWS), [1, 3])), both(ragged(ROWS)))


def test_words_within_sentences_within_documents_train():
    model = keras.Sequential(
        [
            keras.Input((None, None, FEATURES), ragged=True),
            kl.RaggedScan(L.GRUCell(4), axis=2, return_sequences=False),
            kl.RaggedScan(L.LSTMCell(1), return_sequences=False),
        ]
    )
    assert model.layers[0].output.ragged
    model.compile(keras.optimizers.Adam(0.05), "mse")
    x, y = tf.RaggedTensor.from_row_lengths(ragged(ROWS), [1, 3]), np.float32([[0.5], [-0.5]])
    assert model.fit(x, y, epochs=30).history["loss"][-1] < 0.02


@fused_or_general
def test_a_masked_step_holds_no_output_of_another_segment(activation):
    cell, x = L.SimpleRNNCell(1, activation, kernel_initializer="ones"), tf.ones([1, 5, 1])
    ids, mask = tf.constant([[0, 0, 1, 1, 1]]), tf.constant([[True, False, False, True, False]])
    first = float(keras.activations.get(activation)(1.0))
    y = kl.RaggedScan(cell)(x, mask=mask, segment_ids=ids)
    assert_close(y[0, :, 0], [first, first, 0, first, first])


def test_packed_input_in_a_functional_model(tmp_path):
    inputs = [keras.Input((5, FEATURES)), keras.Input((5,), dtype="int32")]
    layer = kl.RaggedScan(L.GRUCell(2), return_sequences=False)
    model = keras.Model(inputs, layer(inputs[0], segment_ids=inputs[1]))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    ids = np.int32([[0, 0, 0, 1, 1]] * 4)
    assert_close(loaded.predict([PADDED, ids]), layer(PADDED[:, 3:]))


def gru(**options):
    return kl.RaggedScan(L.GRUCell(2), **options)


def in_graph(layer, x, state):
    """With an unknown number of rows."""
    specs = [tf.RaggedTensorSpec([None, None, FEATURES], ragged_rank=1), tf.TensorSpec([None, 2])]
    return tf.function(lambda x, state: layer(x, state), input_signature=specs)(x, state)


def in_turn(layer, *batches):
    return [layer(x) for x in batches]


@pytest.mark.parametrize(
    ("message", "run"),
    [
        ("Received: both", lambda: gru(reverse=True, go_backwards=True)),
        ("`Bidirectional` sets", lambda: L.Bidirectional(gru(reverse=True))),
        ("are for axis 1", lambda: L.Bidirectional(gru(axis=2))(PADDED[None])),
        ("are for axis 1", lambda: gru(axis=2, stateful=True)(PADDED[None])),
        ("needs a fixed batch size", lambda: gru(stateful=True)(keras.Input((5, 3)))),
        ("that it was built for, 4", lambda: in_turn(gru(stateful=True), PADDED, PADDED[:1])),
        ("is for dense input", lambda: gru()(ragged(ROWS), segment_ids=MASK * 1)),
        ("must have the input's shape", lambda: gru()(PADDED, segment_ids=MASK.T * 1)),
        (r"takes steps of shape \(3,\)", lambda: in_turn(gru(), PADDED, PADDED[..., :2])),
        ("one entry for each row", lambda: gru()(PADDED, initial_state=tf.zeros([3, 2]))),
        ("one entry for each row", lambda: in_graph(gru(), ragged(ROWS), tf.zeros([3, 2]))),
        ("one entry for each row", lambda: gru(axis=2)(PADDED[None], tf.zeros([4, 1, 2]))),
        ("takes real numbers", lambda: gru()(np.complex64(PADDED))),
        ("Only fused cells", lambda: modes.xla(kl.RaggedScan(L.GRUCell(2, "gelu")))(PADDED)),
        (
            "must be ragged too",
            lambda: gru(axis=2)(
                tf.RaggedTensor.from_row_lengths(ragged(ROWS), [1, 3]), tf.zeros([2, 2, 2])
            ),
        ),
    ],
)
def test_what_cannot_be_computed_is_refused(message, run):
    with pytest.raises((ValueError, TypeError, tf.errors.InvalidArgumentError), match=message):
        run()


def test_an_activity_regularizer_of_a_cell_takes_an_empty_batch():
    layer = kl.RaggedScan(keras.layers.GRUCell(2, activity_regularizer="l2"))
    layer(tf.ones([0, 2, 1]))
    assert layer.losses and not np.any(layer.losses)
