"""Initial states, stateful named steps, segment ids and dropout, in the layers without a cell."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
from tests import modes, reference
from tests.layers.catalogue import CUMULATIVE, FEATURES, apply_all, min_gru, running
from tests.support import assert_close, assert_equal, gradient, masked, ragged, random_rows

ROWS = random_rows([4, 0, 2], FEATURES)
STATES = np.stack(random_rows([FEATURES] * 3, seed=1))
HOLES = np.array([[0, 1, 1, 0, 1, 1], [0] * 6, [1, 0, 0, 0, 1, 0]], bool)


def with_holes(rows):
    x = np.full((*HOLES.shape, FEATURES), np.nan, "float32")
    x[HOLES] = np.concatenate(rows)
    return masked(x, HOLES)


@pytest.mark.parametrize("name", CUMULATIVE)
@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, True)])
def test_a_scan_starts_from_its_state(name, exclusive, reverse):
    options = {"exclusive": exclusive, "reverse": reverse}
    data = {"row_splits": [0, 4, 4, 6], "initial": STATES, **options}
    x = np.concatenate(ROWS)
    expected = reference.scan(name, x, **data)
    _, d_states = reference.scan_gradients(name, x, np.ones_like(x), **data)
    for layer in (CUMULATIVE[name](**options), kl.RaggedScan(name, **options)):
        assert_close(layer(ragged(ROWS), initial_state=STATES), expected)

        def real_steps(states, layer=layer):
            return layer(with_holes(ROWS), initial_state=[states])[HOLES]

        assert_close(real_steps(tf.constant(STATES)), expected)
        assert_close(gradient(real_steps, tf.constant(STATES)), d_states)


@pytest.mark.parametrize("name", CUMULATIVE)
def test_the_returned_state_is_the_inclusive_total_and_an_empty_row_keeps_its_own(name):
    layer = kl.RaggedScan(name, exclusive=True, return_state=True)
    rows = [np.concatenate([[state], row]) for state, row in zip(STATES, ROWS, strict=True)]
    for x in (ragged(ROWS), with_holes(ROWS)):
        assert_close(layer(x, initial_state=STATES)[1], [running(name, row)[-1] for row in rows])


def test_inner_rows_have_ragged_states():
    documents = tf.RaggedTensor.from_row_lengths(ragged(ROWS), [2, 1])
    states = tf.RaggedTensor.from_row_lengths(STATES, [2, 1])
    totals = kl.RaggedScan(axis=2, return_sequences=False)(documents, initial_state=states)
    assert_close(totals.values, STATES + [row.sum(0) for row in ROWS])


def test_a_list_takes_a_state_and_ids():
    items = [tf.constant([[1.0, 2.0]]) * k for k in (1, 2, 3)]
    sums = kl.CumSum()(items, initial_state=tf.constant([[10.0, 20.0]]), segment_ids=[0, 0, 1])
    assert_equal(tf.concat(sums, 0), [[11, 22], [13, 26], [3, 6]])
    rows = tf.ragged.constant([[1.0], [2.0, 3.0]])
    assert kl.CumSum()([rows, rows], initial_state=rows)[-1].to_list() == [[3], [6, 9]]


def test_under_mixed_precision_a_state_is_not_rounded():
    layer = kl.CumSum(dtype="mixed_bfloat16")
    y = layer(tf.constant([[-1.0]]), initial_state=tf.constant([1 + 2.0**-12]))
    assert y.dtype == tf.bfloat16
    assert_equal(y, [[2.0**-12]])


@pytest.mark.parametrize("name", [*CUMULATIVE, "mean"])
@pytest.mark.parametrize("return_sequences", [True, False])
def test_a_stateful_named_step_goes_on_from_the_last_batch(name, return_sequences):
    options = {"exclusive": True, "return_sequences": return_sequences}
    layer, x = kl.RaggedScan(name, stateful=True, **options), ragged(ROWS)
    for _ in range(2):
        pieces = [layer(x[:, steps]) for steps in (slice(1), slice(1, 3), slice(3, None))]
        whole = kl.RaggedScan(name, **options)(x)
        assert_close(tf.concat(pieces, 1) if return_sequences else pieces[-1], whole)
        layer.reset_state()
    assert layer.weights == []


@pytest.mark.parametrize("name", ["sum", "mean"])
def test_it_keeps_its_state_in_float32(name):
    layer = kl.RaggedScan(name, stateful=True, return_sequences=False, dtype="mixed_bfloat16")
    step = tf.function(lambda x: layer(x))
    results = [step(tf.fill([1, 1], float(i >= 300))) for i in range(600)]
    assert results[-1].dtype == tf.bfloat16
    assert_equal(results[-1], [300 if name == "sum" else 0.5])


@pytest.mark.parametrize(
    ("error", "message", "run"),
    [
        (
            ValueError,
            "Streaming",
            lambda: kl.RaggedScan("mean")(ragged(ROWS), initial_state=STATES),
        ),
        (TypeError, "cast", lambda: kl.RaggedScan(stateful=True)(tf.ones([1, 2], tf.int32))),
        (ValueError, "dense input", lambda: kl.CumSum()(ragged(ROWS), segment_ids=HOLES * 1)),
        (ValueError, "segment_ids", lambda: kl.MinGRU(2)(with_holes(ROWS), segment_ids=[0, 1])),
        (
            ValueError,
            "initial_state",
            lambda: kl.CumMax()(ragged(ROWS), initial_state=STATES[:, 0]),
        ),
        (ValueError, "dropout", lambda: kl.MinGRU(2, dropout=1)),
    ],
)
def test_what_cannot_be_computed_is_refused(error, message, run):
    with pytest.raises(error, match=message):
        run()


@pytest.mark.thorough
@pytest.mark.parametrize("mode", [modes.eager, modes.graph, modes.xla, modes.portable_graph])
@pytest.mark.parametrize("make", [kl.RaggedScan, kl.LinearRecurrence])
def test_ids_count_between_real_steps_only(mode, make):
    """The state enters the first real segment, and no absent step shows another segment's value."""
    x = tf.constant([[9.0, 1, 9, 2, 9, 4, 9, 9]])
    mask, ids = x < 9, tf.constant([[7, 0, 5, 0, 0, 1, 1, 2]])

    def run(x, mask, ids, reverse):
        layer = make(reverse=reverse, return_state=True)
        inputs = [1.0, masked(x, mask)] if make is kl.LinearRecurrence else masked(x, mask)
        return layer(inputs, initial_state=tf.constant([10.0]), segment_ids=ids)

    for reverse, expected, total in [
        (False, [0, 11, 0, 13, 13, 4, 4, 0], 4),
        (True, [0, 3, 0, 2, 0, 14, 0, 0], 3),
    ]:
        y, state = mode(lambda *inputs, reverse=reverse: run(*inputs, reverse))(x, mask, ids)
        assert_equal(y, [expected])
        assert_equal(state, [total])


def test_a_backward_min_gru_on_packed_rows():
    layer = kl.MinGRU(2, return_sequences=True, go_backwards=True)
    y = layer(np.concatenate(ROWS)[None], segment_ids=tf.constant([[0, 0, 0, 0, 1, 1]]))
    assert_close(y[0, ::-1], np.concatenate([min_gru(layer, row) for row in ROWS]))


@pytest.mark.thorough
@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_packed_model_trains_saves_and_exports(jit_compile, tmp_path):
    inputs = [
        keras.Input((6, FEATURES)),
        keras.Input((6,), dtype="int32"),
        keras.Input((FEATURES,)),
    ]
    layers = [
        kl.MinGRU(FEATURES, True, dropout=0.1),
        kl.CumMax(),
        kl.LinearRecurrence(),
        kl.CumSum(),
    ]
    x = keras.layers.Masking()(inputs[0])
    y = apply_all(layers, x, segment_ids=inputs[1], initial_state=inputs[2])
    model = keras.Model(inputs, y)
    data = [np.nan_to_num(with_holes(ROWS)), np.int32([[0, 0, 0, 1, 1, 1]] * 3), STATES]
    targets = model.predict_on_batch(data)
    model.set_weights([weight + 0.5 for weight in model.get_weights()])
    model.compile(keras.optimizers.Adam(0.05), kl.RaggedLoss("mse"), jit_compile=jit_compile)
    losses = model.fit(data, targets, epochs=30).history["loss"]
    assert model.jit_compile == jit_compile
    assert losses[-1] < losses[0] / 2

    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(data), model(data))
    kl.export_saved_model(model, tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served")
    assert_close(served.serve(*data), model(data))


@pytest.mark.parametrize("form", ["dense", "ragged", "packed"])
def test_min_gru_drops_the_same_features_at_every_step_of_a_sequence(form):
    width, rows = 200, 3
    layer = kl.MinGRU(width, return_sequences=True, dropout=0.25, seed=1)
    layer.build((None, None, width))
    # With its gate wide open, the layer repeats its input.
    layer.set_weights([np.eye(width, 2 * width, width), np.repeat([50.0, 0.0], width)])
    x, options = tf.ones([rows, 4, width]), {}
    if form == "packed":
        x, options = tf.ones([1, 4 * rows, width]), {"segment_ids": tf.range(4 * rows) // 4}
    x = tf.RaggedTensor.from_tensor(x) if form == "ragged" else x

    def run(training):
        y = layer(x, training=training, **options)
        return np.reshape(getattr(y, "values", y), (rows, 4, width))

    y = run(training=True)
    assert (y == y[:, :1]).all()
    assert_close(np.unique(y), [0, 4 / 3])
    assert 0.2 < np.mean(y == 0) < 0.3
    assert len(np.unique(np.concatenate([y, run(training=True)])[:, 0], axis=0)) == 2 * rows
    assert (run(training=False) == 1).all()


@pytest.mark.parametrize("form", [ragged, with_holes])
def test_complex_gates_and_inputs(form):
    gate = np.complex64([0.9j, -0.5, 0.3 + 0.4j])
    x = form(ROWS)
    b = tf.cast(x, tf.complex64) * 1j
    b = b if form is ragged else masked(b, HOLES)
    h = kl.LinearRecurrence()([gate, b])
    expected = np.concatenate([reference.recurrence(gate, row * 1j, 0) for row in ROWS])
    assert_close(h if form is ragged else h[HOLES], expected)


def counting_cell():
    options = {"kernel_initializer": "ones", "recurrent_initializer": "ones"}
    return keras.layers.SimpleRNNCell(1, "linear", **options)


@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: kl.RaggedScan("sum", return_state=True),
        lambda: kl.RaggedScan(counting_cell(), return_state=True),
        lambda: kl.LinearRecurrence(return_state=True),
    ],
)
def test_a_returned_state_is_not_rounded_to_16_bits(make, is_ragged):
    keras.config.set_dtype_policy("mixed_bfloat16")
    layer, state = make(), tf.constant([[256.0]])
    x = tf.RaggedTensor.from_tensor([[[1.0]]]) if is_ragged else tf.ones([1, 1, 1])
    for _ in range(5):  # In bfloat16, 256 + 1 is 256.
        y, state = layer([1, x] if type(layer) is kl.LinearRecurrence else x, initial_state=state)
    assert (y.dtype, state.dtype) == (tf.bfloat16, tf.float32) and state == 261


@pytest.mark.parametrize("form", ["ragged", "masked", "no steps", "stateful", "streamed"])
@pytest.mark.parametrize(("name", "value"), [("max", -3), ("min", 3), ("logsumexp", -3)])
def test_an_empty_rows_state_is_the_identity_though_its_output_is_0(name, value, form):
    options = {"return_sequences": False, "return_state": True}
    layer, empty = kl.RaggedScan(name, stateful=form == "stateful", **options), tf.zeros([1, 0, 1])
    if form == "streamed":
        x = keras.Input((None, 1))
        step = kl.Streaming(keras.Model(x, layer(x)))
        y, state, _ = step([empty, *step.initial_states(1)])
    elif form == "masked":
        y, state = layer(tf.ones([1, 2, 1]), mask=tf.zeros([1, 2], tf.bool))
    else:
        y, state = layer(tf.RaggedTensor.from_tensor(empty) if form == "ragged" else empty)
    assert y == 0 and kl.RaggedScan(name, **options)(empty, state)[0] == 0
    assert kl.RaggedScan(name, **options)(tf.fill([1, 1, 1], float(value)), state)[0] == value


@pytest.mark.parametrize(
    "make",
    [
        functools.partial(kl.MinGRU, 2),
        functools.partial(kl.CausalConv1D, 2),
        functools.partial(kl.Mamba2, 2, head_size=2),
        lambda **options: kl.RaggedScan(keras.layers.GRUCell(2), **options),
    ],
)
def test_states_are_variables_but_not_weights(make, tmp_path):
    x = tf.ones([3, 4, 2])
    plain = keras.Sequential([keras.Input((4, 2)), make()])
    model = keras.Sequential([keras.Input((4, 2), batch_size=3), make(stateful=True)])
    model.set_weights(plain.get_weights())
    assert {id(state) for state in model.layers[0].states} <= set(map(id, model.variables))
    assert_close(model(x), plain(x))

    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(x), plain(x))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize(("step", "identity"), [("max", -np.inf), ("min", np.inf)])
def test_an_empty_row_that_starts_from_the_identity_pools_to_0_in_16_bits(step, identity, policy):
    layer = kl.RaggedScan(step, return_sequences=False, dtype=policy)
    y = layer(tf.ragged.constant([[2.0], []]), initial_state=tf.fill([2], identity))
    assert tf.cast(y, "float32").numpy().tolist() == [2, 0]
