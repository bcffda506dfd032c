"""Keras's own cells run as one op, and give what Keras's loop gives on each row alone."""

import functools
import itertools
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
from keras_layers._tensorflow import backend
from tests import modes
from tests.support import (
    assert_close,
    assert_equal,
    flat,
    gradient,
    needs_native_build,
    op_types,
    ragged,
    random_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")

L = keras.layers
FEATURES = 3
BIASED = {"bias_initializer": "random_normal"}
CELLS = {
    "simple": lambda **options: L.SimpleRNNCell(5, **BIASED, **options),
    "relu": lambda **options: L.SimpleRNNCell(2, "relu", use_bias=False, **options),
    "gru": lambda **options: L.GRUCell(17, **BIASED, **options),
    "gru_reset_before": lambda **options: L.GRUCell(5, reset_after=False, **BIASED, **options),
    "linear_gru": lambda **options: L.GRUCell(2, None, use_bias=False, **options),
    "lstm": lambda **options: L.LSTMCell(9, **BIASED, **options),
    "stack": lambda **options: L.StackedRNNCells(
        [L.LSTMCell(4, **options), L.GRUCell(2, **options)]
    ),
}
# Each line's segment ids, with -1 at a masked step. Ragged input has the masked form's real steps.
HOLES = [[0, -1, 0, 0, -1, -1], [-1] * 6, [-1, -1, 0, 0, 0, 0], [0, -1, -1, -1, -1, -1]]
FORMS = {
    "dense": [[0] * 6] * 2,
    "masked": HOLES,
    "ragged": HOLES,
    "packed": [[4, 4, 2, 4, 4, 4], [4, 4, 4, 4, 4, 4], [0, 1, 1, 2, 2, 3]],
    "packed_and_masked": [[-1, 1, -1, 1, 2, -1], [-1] * 6, [5, 6, -1, 7, 7, 7]],
}


class Trial:
    """One batch through RaggedScan, and its segments one at a time through keras.layers.RNN."""

    def __init__(self, cell, form, reverse=False):
        keras.utils.set_random_seed(0)
        self.form, self.ids, self.reverse = form, np.array(FORMS[form]), reverse
        self.layer = kl.RaggedScan(cell, reverse=reverse, return_state=True)
        self.stock = L.RNN(cell, return_sequences=True, return_state=True, go_backwards=reverse)
        self.layer.build((None, None, FEATURES))
        random, is_real = np.random.default_rng(0), self.ids >= 0
        x = np.where(is_real[..., None], random.normal(size=(*is_real.shape, FEATURES)), np.nan)
        self.zeros = self.stock.get_initial_state(len(x))
        states = [random.normal(size=leaf.shape) for leaf in tf.nest.flatten(self.zeros)]
        self.inputs = [tf.constant(array, cell.compute_dtype) for array in [x, *states]]

    def ours(self, x, *states):
        """The real steps' outputs, and the final states."""
        is_real = self.ids >= 0
        real_slots, options = np.flatnonzero(is_real), {}

        def real(y):
            return tf.gather(tf.reshape(y, [is_real.size, -1]), real_slots)

        x = tf.ensure_shape(x, self.inputs[0].shape)
        states = [
            tf.ensure_shape(s, like.shape) for s, like in zip(states, self.inputs[1:], strict=True)
        ]
        if self.form == "ragged":
            x = tf.RaggedTensor.from_row_splits(
                real(x), [0, *is_real.sum(1).cumsum()], validate=False
            )
        if "masked" in self.form:
            options["mask"] = tf.constant(is_real)
        if "packed" in self.form:
            options["segment_ids"] = tf.constant(self.ids)
        y, *final = self.layer(x, initial_state=states, **options)
        return [y.values if self.form == "ragged" else real(y), *tf.nest.flatten(final)]

    def alone(self, x, *states):
        ys, finals, order = [], [], -1 if self.reverse else 1
        for line, ids in enumerate(self.ids):
            final = [state[line : line + 1] for state in states]
            runs = itertools.groupby(np.flatnonzero(ids >= 0), ids.__getitem__)
            outputs = []
            for number, places in enumerate([list(run) for _, run in runs][::order]):
                start = [tf.zeros_like(state) for state in final] if number else final
                start = keras.tree.pack_sequence_as(self.zeros, start)
                y, *final = self.stock(tf.gather(x[line], places)[None], initial_state=start)
                final = tf.nest.flatten(final)
                outputs.append(y[0, ::order])
            ys += outputs[::order]
            finals.append(final)
        return [tf.concat(ys, 0), *(tf.concat(parts, 0) for parts in zip(*finals, strict=True))]

    def with_gradients(self, run):
        def differentiated(*inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                results = run(*inputs)
                loss = [tf.reduce_sum(tf.sin(result)) for result in results]  # Of several types.
            gradients = tape.gradient(loss, [*inputs, *self.layer.trainable_weights])
            return results + list(map(tf.convert_to_tensor, gradients))

        return differentiated


def assert_all_close(actual, expected, tolerance):
    for found, wanted in zip(actual, expected, strict=True):
        assert_close(found, wanted, tolerance)


@pytest.fixture
def float64():
    keras.config.set_dtype_policy("float64")


def rotating(*lists):
    """Every pair from the first two lists, with entries of the others in turn."""
    first, second, *others = map(list, lists)
    return [
        (a, b, *(other[(i + 2 * j + i * j // 3) % len(other)] for other in others))
        for (i, a), (j, b) in itertools.product(enumerate(first), enumerate(second))
    ]


@pytest.mark.parametrize(
    ("mode", "form", "name", "reverse"),
    sorted(
        {
            *rotating(modes.ALL, FORMS, CELLS, [False, True]),
            *itertools.product(["eager", "portable"], ["ragged"], CELLS, [False, True]),
        }
    ),
)
def test_outputs_states_and_gradients(mode, form, name, reverse, float64):
    trial = Trial(CELLS[name](), form, reverse)
    actual = getattr(modes, mode)(trial.with_gradients(trial.ours))(*trial.inputs)
    assert_all_close(actual, trial.with_gradients(trial.alone)(*trial.inputs), 1e-11)


@pytest.mark.thorough
@pytest.mark.parametrize(("form", "reverse"), itertools.product(FORMS, [False, True]))
def test_the_general_loop_takes_the_same_forms(form, reverse, float64):
    trial = Trial(L.LSTMCell(2, "softsign"), form, reverse)
    actual = modes.graph(trial.with_gradients(trial.ours))(*trial.inputs)
    assert_all_close(actual, trial.with_gradients(trial.alone)(*trial.inputs), 1e-11)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *itertools.product(["eager", "portable"], ["simple", "gru", "gru_reset_before", "lstm"]),
        ("graph", "stack"),
        ("xla", "gru_reset_before"),
        ("portable_xla", "gru"),
        ("emulated_gpu", "lstm"),
    ],
)
@pytest.mark.parametrize("recurrent_rate", [0, 0.4])
def test_dropout_equals_the_stock_layers_from_the_same_seed(mode, name, recurrent_rate, float64):
    cell = CELLS[name](dropout=0.3, recurrent_dropout=recurrent_rate, seed=1)
    trial = Trial(cell, "masked")
    mask, (x, *states) = tf.constant(trial.ids >= 0), trial.inputs
    seeds = [(seed, seed.numpy()) for seed in cell.variables if "seed" in seed.path]

    def results(layer, wrap):
        def run(x):
            x, start = tf.ensure_shape(x, trial.inputs[0].shape), trial.zeros
            start = keras.tree.pack_sequence_as(start, states)
            return tf.nest.flatten(layer(x, initial_state=start, mask=mask, training=True))

        for seed, value in seeds:
            seed.assign(value)
        return wrap(trial.with_gradients(run))(tf.where(mask[..., None], x, 0))

    actual = results(trial.layer, getattr(modes, mode))
    assert_all_close(
        actual, results(trial.stock, modes.xla if "xla" in mode else modes.eager), 1e-11
    )
    assert np.abs(actual[0] - trial.layer(x, initial_state=states, mask=mask)[0]).max() > 1e-3


def test_each_packed_segment_has_a_dropout_mask_of_its_own():
    cell = L.SimpleRNNCell(32, None, False, "identity", "zeros", dropout=0.5)
    y = kl.RaggedScan(cell)(tf.ones([1, 4, 32]), segment_ids=[[0, 0, 1, 1]], training=True)
    first, second, third, fourth = (step.tobytes() for step in y.numpy()[0])
    assert first == second != third == fourth


def penalized(trial, run, tapes_outside=lambda fn: fn):
    """The gradient of a function of the gradients."""

    def second(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            first = tapes_outside(trial.with_gradients(run))(*inputs)
            penalty = sum(tf.reduce_sum(part**2) for part in first)
        gradients = tape.gradient(penalty, [*inputs, *trial.layer.trainable_weights])
        return list(map(tf.convert_to_tensor, gradients))

    return second


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("mode", "name", "form"),
    [
        *(("eager", name, "ragged") for name in CELLS),
        ("graph", "gru", "masked"),
        ("graph", "lstm", "packed"),
        ("outside", "gru_reset_before", "ragged"),
        ("xla", "lstm", "masked"),
    ],
)
def test_second_derivatives(mode, name, form, float64):
    trial = Trial(CELLS[name](), form, reverse=len(name) % 2 == 0)
    if mode == "outside":
        actual = penalized(trial, trial.ours, tf.function)(*trial.inputs)
    else:
        actual = getattr(modes, mode)(penalized(trial, trial.ours))(*trial.inputs)
    assert_all_close(actual, penalized(trial, trial.alone)(*trial.inputs), 1e-9)


@pytest.mark.thorough
@pytest.mark.parametrize(("wrap", "order"), [(modes.eager, 1), (modes.eager, 2), (tf.function, 1)])
@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_forward_mode_equals_central_differences(name, wrap, order, float64):
    trial = Trial(CELLS[name](), "ragged")
    ours, alone = (f if order == 1 else trial.with_gradients(f) for f in (trial.ours, trial.alone))
    tangents = [tf.random.normal(x.shape, dtype=x.dtype) for x in trial.inputs]
    with tf.autodiff.ForwardAccumulator(trial.inputs, tangents) as accumulator:
        results = wrap(ours)(*trial.inputs)
    above, below = (
        alone(*(x + step * t for x, t in zip(trial.inputs, tangents, strict=True)))
        for step in (1e-6, -1e-6)
    )
    expected = [(a - b) / 2e-6 for a, b in zip(above, below, strict=True)]
    assert_all_close(accumulator.jvp(results), expected, 1e-7)


@pytest.mark.thorough
@needs_native_build
def test_a_reloaded_export_has_second_derivatives(float64, tmp_path):
    cell, x = L.LSTMCell(2), tf.constant(np.float64(random_rows([4, 4], FEATURES)))
    model = keras.Sequential([keras.Input((4, FEATURES), dtype="float64"), kl.RaggedScan(cell)])
    kl.export_saved_model(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)

    def second(run):
        return gradient(lambda x: gradient(lambda x: run(x) ** 2, x) ** 2, x)

    assert_close(second(loaded.serve), second(L.RNN(cell, True, unroll=True)), 1e-11)


def test_a_hessian_by_the_jacobian_of_a_gradient(float64):
    cell, x = L.GRUCell(2), tf.constant(np.float64(random_rows([3], FEATURES)))

    def hessian(layer):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = layer(x)
            first = inner.gradient(y, x)
        return outer.jacobian(first, x)

    assert_close(hessian(kl.RaggedScan(cell)), hessian(L.RNN(cell, True, unroll=True)), 1e-11)


def with_its_call_wrapped(cell):
    cell.call = functools.partial(cell.call)
    return cell


class Subclass(L.GRUCell):
    pass


@pytest.mark.thorough
@needs_native_build
@pytest.mark.parametrize(
    ("make", "loops"),
    [
        *((make, 2 if name == "stack" else 1) for name, make in CELLS.items()),
        (lambda: L.LSTMCell(2, recurrent_dropout=0.5, dtype="mixed_float16"), 1),
        (lambda: Subclass(2), 0),
        (lambda: L.GRUCell(2, "gelu"), 0),
        (lambda: L.LSTMCell(2, recurrent_activation="hard_sigmoid"), 0),
        (lambda: L.GRUCell(2, dropout=1.0), 0),
        (lambda: [L.GRUCell(2), Subclass(2)], 0),
        (lambda: L.StackedRNNCells([L.GRUCell(2)], activity_regularizer="l2"), 0),
        (lambda: with_its_call_wrapped(L.GRUCell(2)), 0),
    ],
)
def test_which_cells_are_fused(make, loops):
    layer = kl.RaggedScan(make())
    layer.build((None, None, FEATURES))

    @tf.function
    def gradients(x):
        return tf.gradients(layer(x, training=True).values, x.values)

    traced = gradients.get_concrete_function(tf.RaggedTensorSpec([None, None, 3], ragged_rank=1))
    types = [op.type for op in traced.graph.get_operations()]
    assert types.count("KerasScan>CellScan") == types.count("KerasScan>CellScanGrad") == loops
    assert any("While" in name for name in op_types(traced)) == (loops == 0)


@pytest.mark.thorough
@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16", "bfloat16", "float16"])
@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_16_bit_policies_round_only_what_goes_in_and_out(name, policy):
    keras.config.set_dtype_policy(policy)
    layer = kl.RaggedScan(CELLS[name](recurrent_initializer="glorot_uniform"))
    x = np.float32(random_rows([300], FEATURES))
    y = layer(x)
    keras.config.set_dtype_policy("float64")
    exact = L.RNN(CELLS[name](), return_sequences=True)
    exact.build(x.shape)
    exact.set_weights([flat(tf.cast(weight, y.dtype)) for weight in layer.get_weights()])
    half_a_step = 2**-8 if y.dtype == tf.bfloat16 else 2**-11
    np.testing.assert_allclose(flat(y), exact(flat(tf.cast(x, y.dtype))), half_a_step, 1e-6)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize(
    ("name", "mode"), [("lstm", "eager"), ("gru", "xla"), ("gru_reset_before", "graph")]
)
def test_a_gpus_16_bit_matmuls_cost_a_few_roundings(name, mode, policy):
    keras.config.set_dtype_policy(policy)
    mixed = Trial(CELLS[name](), "ragged")
    with mock.patch.object(backend, "gpu_of_new_ops", return_value=0):
        actual = getattr(modes, mode)(mixed.with_gradients(mixed.ours))(*mixed.inputs)
    keras.config.set_dtype_policy("float64")
    exact = Trial(CELLS[name](), "ragged")
    exact.layer.set_weights(mixed.layer.get_weights())
    expected = exact.with_gradients(exact.alone)(*(tf.cast(x, tf.float64) for x in mixed.inputs))
    step = 2**-7 if "bfloat16" in policy else 2**-10
    for found, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(flat(found), wanted, 0, 3 * step * np.abs(wanted).max())


def test_a_float32_cell_keeps_its_weights_inside_a_mixed_layer():
    cell = L.SimpleRNNCell(1, None, use_bias=False, dtype="float32")
    layer = kl.RaggedScan(cell, return_sequences=False, dtype="mixed_float16")
    layer.build((None, None, 1))
    layer.set_weights([np.float32([[1]]), np.float32([[0.9998]])])  # Float16 would make that 1.
    assert_close(layer(tf.fill([1, 5000, 1], 0.125)), [[0.125 * (1 - 0.9998**5000) / 0.0002]], 1e-3)


def test_recurrent_dropout_that_is_set_too_late_is_ignored_as_in_keras():
    layer, x = kl.RaggedScan(L.GRUCell(2)), tf.ones([2, 4, FEATURES])
    layer.step.recurrent_dropout = 0.5
    assert_close(layer(x, training=True), L.RNN(layer.step, True)(x, training=True))


def test_xla_stays_off_until_the_length_is_known_to_be_fixed():
    assert not kl.RaggedScan(L.GRUCell(2)).supports_jit


@pytest.mark.parametrize("mode", ["eager", "emulated_gpu"])
def test_saturated_and_tiny_sums_keep_their_digits(mode):
    sums = np.float32(
        [0, 1e-20, -3e-7, 0.01, 0.4, -2, 15, -80, 200, -1e30, np.inf, -np.inf, np.nan]
    )
    run, x = getattr(modes, mode), tf.constant(sums[:, None, None])
    tanh = kl.RaggedScan(L.SimpleRNNCell(1, kernel_initializer="ones"))
    # From a state of 1, and with a candidate of 0, a GRU gives its update gate.
    sigmoid = kl.RaggedScan(L.GRUCell(1, "relu", use_bias=False))
    sigmoid.build(x.shape)
    sigmoid.set_weights([np.ones((1, 3)) * [1, 1, 1e-30], np.float32([[0, 0, -1e30]])])
    np.testing.assert_allclose(
        flat(run(lambda x: tanh(tf.ensure_shape(x, [None, 1, 1])))(x)).ravel(),
        np.tanh(np.float64(sums)),
        4e-7,
    )
    gate = run(lambda x: sigmoid(tf.ensure_shape(x, [10, 1, 1]), initial_state=tf.ones([10, 1])))(
        x[:10]
    )
    np.testing.assert_allclose(
        flat(gate).ravel(), np.exp(-np.logaddexp(0, -np.float64(sums[:10]))), 4e-7
    )


@pytest.mark.thorough
@pytest.mark.parametrize("mode", ["eager", "graph", "xla", "portable_xla", "emulated_gpu"])
@pytest.mark.parametrize("shape", [(0, 4), (2, 0)], ids=["no_rows", "no_steps"])
def test_an_empty_batch_passes_its_states_and_their_gradients_through(mode, shape):
    layer = kl.RaggedScan(L.GRUCell(2), return_state=True)
    layer.build((None, None, FEATURES))

    def run(state):
        state = tf.ensure_shape(state, [shape[0], 2])
        ids, mask = tf.zeros(shape, tf.int32), tf.ones(shape, tf.bool)
        with tf.GradientTape() as tape:
            tape.watch(state)
            y, final = layer(tf.zeros([*shape, FEATURES]), state, mask, segment_ids=ids)
        return y, final, *tape.gradient(final, [state, layer.step.recurrent_kernel])

    y, final, d_state, d_kernel = getattr(modes, mode)(run)(tf.fill([shape[0], 2], 3.0))
    assert y.shape == (*shape, 2)
    assert_equal(final, np.full((shape[0], 2), 3))
    assert_equal(d_state, np.ones((shape[0], 2)))
    assert_equal(d_kernel, np.zeros((2, 6)))


@needs_native_build
def test_a_rows_bits_do_not_depend_on_the_rows_beside_it():
    layer = kl.RaggedScan(L.LSTMCell(40, kernel_initializer="identity"))
    rows = random_rows([30, *range(40)], 160)
    assert_equal(layer(ragged(rows))[0], layer(ragged(rows[1:4] + rows[:1]))[3])


@pytest.mark.thorough
@needs_native_build
@pytest.mark.parametrize("masks", [False, True])
def test_a_model_of_fixed_length_trains_under_xla_as_without_it(masks):
    x, y = ragged(random_rows([5, 0, 2, 3], FEATURES)).to_tensor(), np.full((4, 2), 0.5)

    def losses(jit_compile):
        keras.utils.set_random_seed(0)
        layers = [L.Bidirectional(kl.RaggedScan(L.LSTMCell(3), return_sequences=False)), L.Dense(2)]
        start = [keras.Input((5, FEATURES)), *[L.Masking()] * masks]
        model = keras.Sequential([*start, kl.RaggedScan(L.GRUCell(4)), *layers])
        model.compile(keras.optimizers.SGD(0.5), "mse", jit_compile=jit_compile)
        assert model.jit_compile == jit_compile
        return model.fit(x, y, epochs=5, shuffle=False).history["loss"]

    assert_close(losses(True), losses(False))
