"""The scanning layers give, on ragged, masked and dense input, what a loop gives on each row."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
from tests import reference
from tests.layers.catalogue import CUMULATIVE, FEATURES, min_gru, running
from tests.support import assert_close, assert_equal, flat, gradient, masked, ragged, random_rows

NAMES = [*CUMULATIVE, "mean"]
BOTH_WAYS = pytest.mark.parametrize("reverse", [False, True])
# Padding after, before, between, everywhere and nowhere.
MASK = np.array([[1, 1, 0, 0, 0], [0, 0, 1, 1, 1], [0, 1, 0, 1, 0], [0] * 5, [1] * 5], bool)
ROWS = random_rows(MASK.sum(1), FEATURES)


def padded(rows, fill=np.nan):
    array = np.full((*MASK.shape, rows[0].shape[1]), fill, "float32")
    array[MASK] = np.concatenate(rows)
    return tf.constant(array)


def held(rows, reverse):
    """Padded, with each masked step holding the last real output, or 0."""
    array = flat(padded(rows, 0))
    for line, real in zip(
        *((array[:, ::-1], MASK[:, ::-1]) if reverse else (array, MASK)), strict=True
    ):
        for t in np.flatnonzero(~real[1:]) + 1:
            line[t] = line[t - 1]
    return array


def lasts(rows, reverse, empty=0):
    return [row[0 if reverse else -1] if len(row) else np.full(row.shape[1], empty) for row in rows]


def assert_masked_steps_are_absent(call):
    """Their input, NaN here, gets no gradient, and real steps get the ragged one."""
    real_outputs = lambda x: tf.boolean_mask(call(x, mask=tf.constant(MASK)), MASK)  # noqa: E731
    x = ragged(ROWS)
    expected = gradient(lambda values: call(x.with_values(values)), x.values)
    assert_close(gradient(real_outputs, padded(ROWS)), padded(np.split(flat(expected), 1), 0))


@BOTH_WAYS
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_named_scans(name, exclusive, reverse):
    options = {"exclusive": exclusive, "reverse": reverse}
    expected = [running(name, row, **options) for row in ROWS]
    so_far = held([running(name, row, reverse=reverse) for row in ROWS], reverse)
    so_far[MASK] = np.concatenate(expected)
    for layer in [
        kl.RaggedScan(name, **options),
        *([CUMULATIVE[name](**options)] if name != "mean" else []),
    ]:
        assert_close(layer(ragged(ROWS)), np.concatenate(expected))
        assert_close(layer(ROWS[-1][None]), expected[-1][None])
        assert_close(layer(padded(ROWS), mask=tf.constant(MASK)), so_far)
        assert_masked_steps_are_absent(layer)


@BOTH_WAYS
@pytest.mark.parametrize("name", NAMES)
def test_totals_are_inclusive_and_finite(name, reverse):
    empty = float(name == "prod")
    expected = lasts([running(name, row, reverse=reverse) for row in ROWS], reverse, empty)
    layer = kl.RaggedScan(name, exclusive=True, reverse=reverse, return_sequences=False)
    assert_close(layer(ragged(ROWS)), expected)
    assert_close(layer(padded(ROWS), mask=tf.constant(MASK)), expected)
    assert_equal(layer(np.zeros((2, 0, FEATURES))), np.full((2, FEATURES), empty))
    assert_equal(layer(ragged(random_rows([0, 0], FEATURES))), np.full((2, FEATURES), empty))
    identity = {"max": -np.inf, "min": np.inf, "logsumexp": -np.inf}.get(name, empty)
    assert_close(
        kl.RaggedScan(name, exclusive=True, reverse=reverse, return_state=True)(ragged(ROWS))[1],
        np.where([[len(row) == 0] for row in ROWS], identity, expected),
    )


def test_other_axes():
    x = padded(ROWS, 1)
    assert_close(kl.CumSum(axis=-1)(x, mask=tf.constant(MASK)), flat(x).cumsum(-1))
    nested = tf.ragged.constant([[[1.0, 3.0], [5.0]], [[]]])
    assert kl.RaggedScan("mean", axis=2, return_sequences=False)(nested).to_list() == [[2, 5], [0]]
    totals = kl.RaggedScan("max", axis=2, return_sequences=False)(ragged(ROWS))
    assert_close(totals, np.concatenate(ROWS).max(1))


def test_a_16_bit_mean_outlasts_its_sum_and_its_count():
    layer = kl.RaggedScan("mean", dtype="float16")
    assert_equal(layer(np.full((1, 70_000), 100.0)), np.full((1, 70_000), 100))


@pytest.mark.parametrize("wrap", [lambda x: x, ragged], ids=["dense", "ragged"])
def test_lists(wrap):
    items = [wrap(np.full((2, 3), value, "float32")) for value in (2, 3, 4)]
    outputs = kl.CumProd(exclusive=True)(items)
    assert [type(y) is type(tf.identity(items[0])) for y in outputs] == [True] * 3
    assert [flat(y).max() for y in outputs] == [1, 2, 6]


def test_a_masked_reverse_maximum_trains_to_finite_weights():
    layers = [keras.layers.Masking(), kl.CumMax(reverse=True), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((None, FEATURES)), *layers])
    model.compile("sgd", "mse")
    x = ragged(ROWS).to_tensor()
    assert np.isfinite(model.fit(x, x[..., :1]).history["loss"]).all()
    assert all(np.isfinite(weights).all() for weights in model.get_weights())


@BOTH_WAYS
@pytest.mark.parametrize("has_initial", [False, True])
def test_linear_recurrence(reverse, has_initial):
    gates = random_rows(MASK.sum(1), FEATURES, seed=1)
    initial = np.float32(np.arange(15).reshape(5, 3)) if has_initial else None
    for row in gates if not has_initial else []:
        row[slice(-1, None) if reverse else slice(1)] = np.nan  # Never read.
    starts = [{(): state} for state in initial] if has_initial else [None] * 5
    expected = [
        reference.recurrence(a, b, 0, reverse, start)
        for a, b, start in zip(gates, ROWS, starts, strict=True)
    ]
    final = np.array(lasts(expected, reverse))
    final[3] = initial[3] if has_initial else 0

    layer = kl.LinearRecurrence(reverse, return_state=True)
    h, state = layer([ragged(gates), ragged(ROWS)], initial_state=initial)
    assert_close(h, np.concatenate(expected))
    assert_close(state, final)
    b = padded(ROWS)
    b._keras_mask = tf.constant(MASK)
    h, state = layer([padded(gates), b], initial_state=initial)
    assert_close(h, held(expected, reverse))
    assert_close(state, final)
    last = kl.LinearRecurrence(reverse, return_sequences=False)(
        [padded(gates), b], initial_state=initial
    )
    assert_close(last, lasts(expected, reverse))
    assert_masked_steps_are_absent(
        lambda x, **mask: layer([tf.constant(0.5), x], initial_state=initial, **mask)[0]
    )


@BOTH_WAYS
def test_min_gru(reverse):
    layer = kl.MinGRU(2, True, True, go_backwards=reverse, bias_initializer="random_normal")
    initial = np.float32(np.arange(10).reshape(5, 2))
    y, state = layer(ragged(ROWS), initial_state=[initial])
    expected = [min_gru(layer, *pair) for pair in zip(ROWS, initial, strict=True)]
    order = -1 if reverse else 1
    assert_close(y, np.concatenate([row[::order] for row in expected]))
    assert_close(state, np.where(MASK.any(1, keepdims=True), lasts(expected, reverse), initial))

    x = padded(ROWS)
    x._keras_mask = tf.constant(MASK)
    with tf.GradientTape() as tape:
        y, masked_state = layer(x, initial_state=initial)
    assert_close(y, held(expected, reverse)[:, ::order])
    assert_equal(y._keras_mask, MASK[:, ::order])
    assert_close(masked_state, state)
    assert all(np.isfinite(g).all() for g in tape.gradient(y, layer.trainable_weights))


def test_min_gru_inside_bidirectional(tmp_path):
    both = keras.layers.Bidirectional(kl.MinGRU(2, return_sequences=True))
    model = keras.Sequential([keras.Input((None, FEATURES)), keras.layers.Masking(), both])
    expected = [
        np.hstack([min_gru(both.forward_layer, row), min_gru(both.backward_layer, row)])
        for row in ROWS
    ]
    assert_close(model(padded(ROWS, 0)), padded(expected, 0))
    assert_close(both(ragged(ROWS)), np.concatenate(expected))
    model.save(tmp_path / "both.keras")
    assert_close(
        keras.saving.load_model(tmp_path / "both.keras")(padded(ROWS, 0)), padded(expected, 0)
    )


def test_stateful_min_gru_continues_from_the_last_batch():
    layer, row = kl.MinGRU(2, stateful=True), ROWS[-1]
    layer(row[None, :2])
    assert_close(layer(row[None, 2:]), min_gru(layer, row)[-1:])
    layer.reset_state()
    assert_close(layer(row[None, :2]), min_gru(layer, row)[1:2])


def test_a_mask_broadcasts_with_the_gates_that_carry_it():
    gates = masked(np.full((2, 1, 1), 0.5), [[True], [False]])
    h = kl.LinearRecurrence()([gates, np.ones((2, 3, 1))])
    assert_equal(h[..., 0], [[1, 1.5, 1.75], [0, 0, 0]])
    assert_equal(h._keras_mask, [[1] * 3, [0] * 3])


def test_a_mask_of_one_step_or_one_row_serves_all():
    for mask in ([[True]], [[True] * 3], [[True]] * 2):
        y = kl.RaggedScan("mean")(np.float32([[1, 3, 5]] * 2), mask=tf.constant(mask))
        assert_equal(y, [[1, 2, 3]] * 2)
    with pytest.raises(ValueError, match="mask must broadcast"):
        kl.CumSum()(np.ones((2, 3)), mask=tf.constant([[True, False]]))


def test_a_masked_entry_of_a_list_is_absent():
    items = [masked([[np.nan, 1.0]], [[False, True]]), tf.constant([[2.0, 2.0]])]
    assert_equal(kl.CumSum()(items)[1], [[2, 3]])


def test_a_number_may_be_the_gate_of_a_saved_model(tmp_path):
    inputs = keras.Input((None,), ragged=True)
    keras.Model(inputs, kl.LinearRecurrence()([0.5, inputs])).save(tmp_path / "model.keras")
    h = keras.saving.load_model(tmp_path / "model.keras").predict(
        tf.ragged.constant([[1.0, 1], [1]])
    )
    assert h.to_list() == [[1, 1.5], [1]]


@pytest.mark.parametrize("mask", [None, tf.ones([1, 3000], tf.bool)], ids=["plain", "masked"])
@pytest.mark.parametrize(
    "gate",
    [0.999, np.full((1, 3000), 0.999, "float32"), keras.Variable(0.999, dtype="float32")],
    ids=["number", "array", "variable"],
)
def test_mixed_precision_rounds_neither_gates_nor_states(gate, mask):
    layer = kl.LinearRecurrence(return_sequences=False, dtype="mixed_bfloat16")
    last = layer([gate, np.full((1, 3000), 0.001)], mask=mask)
    assert last.dtype == tf.bfloat16
    assert_close(last, [1 - 0.999**3000], 4e-3)
    assert_equal(layer([1.0, -np.ones((1, 1))], initial_state=np.float32([1 + 2**-12])), [2**-12])


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "bfloat16"])
def test_a_stateful_min_gru_keeps_its_state_in_float32(policy):
    layer, step = kl.MinGRU(1, stateful=True, dtype=policy), tf.zeros([1, 1, 1])
    layer.build(step.shape)
    layer.bias.assign([-6, 1])
    advance = tf.function(lambda: layer(step))
    outputs = [advance() for _ in range(600)]
    assert_close(outputs[-1], [[1 - (1 - 1 / (1 + np.exp(6))) ** 600]], 4e-3)


X = np.ones((2, 3, 4), "float32")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kl.CumSum(axis=3)(keras.Input((3, 4))), ValueError, "axis=3"),
        (lambda: kl.CumSum(axis=1.5), TypeError, "axis=1.5"),
        (lambda: kl.CumSum(axis=2)([X, X]), ValueError, "leave `axis` at 1"),
        (lambda: kl.CumSum()([X, X[:1]]), ValueError, "same shape"),
        (lambda: kl.CumSum()(keras.Input((3,), dtype="string")), TypeError, "string"),
        (lambda: kl.RaggedScan("median"), ValueError, "step='median'"),
        (lambda: kl.RaggedScan(keras.layers.GRU(2)), ValueError, "RNN cell"),
        (lambda: kl.RaggedScan(axis=0)(X), ValueError, "axis=0"),
        (lambda: kl.RaggedScan()(X, initial_state=[X[:, 0]] * 2), ValueError, "one tensor"),
        (
            lambda: kl.RaggedScan(keras.layers.GRUCell(2), exclusive=True),
            ValueError,
            "exclusive=True",
        ),
        (lambda: kl.RaggedScan(keras.layers.GRUCell(2), axis=0)(X), ValueError, "axis=0"),
        (
            lambda: kl.RaggedScan(keras.layers.GRUCell(2))(X, initial_state=X[:, 0]),
            ValueError,
            "initial_state",
        ),
        (lambda: kl.LinearRecurrence()(X), ValueError, r"\[a, b\]"),
        (lambda: kl.LinearRecurrence()([X * 1j, masked(X, X[..., 0])]), TypeError, "real numbers"),
        (lambda: kl.MinGRU(0), ValueError, "units=0"),
        (lambda: kl.MinGRU(2)(X[0]), ValueError, "batch, time, features"),
        (lambda: kl.MinGRU(2)(X, initial_state=X[:, 0]), ValueError, "initial_state"),
        (lambda: kl.PerStep(abs), TypeError, "Keras layer"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_input_of_unknown_rank_is_reversed_and_regularized():
    layer = kl.RaggedScan("sum", go_backwards=True, activity_regularizer=keras.regularizers.L1(1))
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    layer(x)
    y, (loss,) = tf.function(lambda x: (layer(x), layer.losses), [tf.TensorSpec(None)])(x)
    assert_close(y, [[2, 3], [4, 7]])
    assert_close(loss, 8)
