"""Saved models, loaded in new processes: with the plugin, without it, and by LiteRT."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_layers as kl
import tf_ops
from tests import modes, reference
from tests.layers.catalogue import FEATURES, dense_model, every_layer_model
from tests.support import (
    IS_NATIVE,
    assert_close,
    assert_equal,
    gradient,
    needs_native_build,
    ragged,
    random_rows,
    run_python,
)

DENSE = np.stack(random_rows([6] * 4, FEATURES + 1))
RAGGED = ragged(random_rows([3, 0, 7, 1], FEATURES + 1))

LOAD = """
    import sys, numpy as np, tensorflow as tf
    {imports}
    data = dict(np.load("data.npz"))
    def served(path, *inputs):
        loaded = tf.saved_model.load(path)
        return loaded.serve(*inputs)
    rows = tf.RaggedTensor.from_row_splits(data["values"], data["row_splits"])
    for actual, expected in [{checks}]:
        np.testing.assert_allclose(actual, data[expected], rtol=1e-5, atol=1e-6)
"""


@pytest.mark.thorough
def test_trained_models_load_in_new_processes(tmp_path):
    data = {"x": DENSE, "values": RAGGED.values, "row_splits": RAGGED.row_splits}
    for name, x in [("dense", DENSE), ("ragged", RAGGED)]:
        model = every_layer_model(ragged=x is RAGGED)
        model.compile("adam", "mse")
        model.fit(x, np.ones((4, 3)), epochs=2)
        data[name] = model.predict(x)
        model.save(tmp_path / f"{name}.keras")
        kl.export_saved_model(model, tmp_path / f"{name}_portable", portable=True)
        if x is RAGGED:
            kl.export_saved_model(model, tmp_path / name)
        else:
            model.export(tmp_path / name, verbose=False)
    np.savez(tmp_path / "data.npz", **data)

    def exports(suffix):
        return (
            f'(served("dense{suffix}", data["x"]), "dense"),'
            f'(served("ragged{suffix}", data["values"], data["row_splits"]), "ragged")'
        )

    keras_files = (
        '(load("dense.keras")(data["x"]), "dense"), (load("ragged.keras")(rows), "ragged")'
    )
    for imports, checks in [
        ("import tf_ops", exports("")),
        ("import keras_layers; from keras.saving import load_model as load", keras_files),
        ("sys.modules.update(tf_ops=None, keras_layers=None)", exports("_portable")),
    ]:
        run_python(LOAD.format(imports=imports, checks=checks), cwd=tmp_path)
    assert (b"KerasScan>Scan" in (tmp_path / "ragged/saved_model.pb").read_bytes()) == IS_NATIVE


@pytest.mark.parametrize("portable", [False, True])
def test_ragged_signatures(portable, tmp_path):
    model = keras.Sequential([keras.Input((None,), ragged=True), kl.CumSum()])
    kl.export_saved_model(model, tmp_path, portable=portable)
    serve = tf.saved_model.load(tmp_path).signatures["serve"]
    values = tf.constant([1.0, 2, 3])
    result = serve(values=values, row_splits=tf.constant([0, 2, 3], tf.int64))
    assert_equal(result["values"], [1, 3, 3])
    assert_equal(result["row_splits"], [0, 2, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match="row_splits"):
        serve(values=values, row_splits=tf.constant([0, 9], tf.int64))


def test_several_inputs_and_outputs(tmp_path):
    inputs = {
        "steps": keras.Input((None, 1), ragged=True, name="steps"),
        "start": keras.Input((1,), name="start"),
    }
    outputs = kl.LinearRecurrence(return_state=True)(
        [inputs["steps"]] * 2, initial_state=inputs["start"]
    )
    kl.export_saved_model(keras.Model(inputs, outputs), tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert set(loaded.signatures["serve"].structured_input_signature[1]) == {
        "start",
        "steps_values",
        "steps_row_splits",
    }
    results = loaded.serve([[1.0]], [[2.0], [3.0]], [0, 2])
    assert_equal(results["output_0_values"], [[4], [15]])
    assert_equal(results["output_0_row_splits"], [0, 2])
    assert_equal(results["output_1"], [[15]])


DOCUMENTS = tf.RaggedTensor.from_row_lengths(RAGGED, [3, 0, 1])


def document_model():
    words = keras.Input((None, None, FEATURES + 1), ragged=True)
    sums = kl.CumSum(axis=2)(words)
    sentences = kl.RaggedScan(keras.layers.GRUCell(2), axis=2, return_sequences=False)(sums)
    return keras.Model(words, {"words": sums, "sentences": sentences})


@pytest.mark.thorough
@pytest.mark.parametrize("portable", [False, True])
def test_nested_ragged_signatures(portable, tmp_path):
    model = document_model()
    kl.export_saved_model(model, tmp_path, portable=portable)
    loaded, expected = tf.saved_model.load(tmp_path), model(DOCUMENTS)
    outer, inner = DOCUMENTS.nested_row_splits
    good = {"values": RAGGED.values, "row_splits_0": outer, "row_splits_1": inner}
    for results in (loaded.serve(*good.values()), loaded.signatures["serve"](**good)):
        assert_close(results.pop("words_values"), expected["words"])
        assert_close(results.pop("sentences_values"), expected["sentences"])
        assert_equal(results.pop("words_row_splits_0"), outer)
        assert_equal(results.pop("words_row_splits_1"), inner)
        assert_equal(results.pop("sentences_row_splits"), outer)
        assert not results

    for name, end, bad in [
        ("row_splits_0", "rows in row_splits_1", [[0, 3], [1, 4], [0, 5, 4], [0, 11], []]),
        ("row_splits_1", "steps", [[0, 3, 3, 10, 12], [1, 3, 3, 10, 11], [0, 3, 2, 10, 11], []]),
    ]:
        for splits in bad:
            with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name} must .* of {end}"):
                loaded.signatures["serve"](**good | {name: tf.constant(splits, tf.int64)})


def test_a_nested_input_among_several_has_its_name_and_keeps_known_axes_dense(tmp_path):
    model = keras.Model(
        inputs := [
            keras.Input((None, None, 2), ragged=True, name="a"),
            keras.Input((2,), name="b"),
        ],
        [kl.CumSum(axis=-1)(x) for x in inputs],
    )
    specs = [tf.RaggedTensorSpec([None, None, None, 2]), tf.TensorSpec([None, 2])]
    kl.export_saved_model(model, tmp_path, input_signature=specs)
    splits = tf.constant([0, 1], tf.int64)
    results = tf.saved_model.load(tmp_path).signatures["serve"](
        a_values=tf.ones([1, 2]), a_row_splits_0=splits, a_row_splits_1=splits, b=tf.ones([1, 2])
    )
    assert_equal(results["output_0_values"], [[1, 2]])


def test_ragged_axes_that_a_model_adds_stay_in_the_values(tmp_path):
    class OneDocument(keras.Model):
        def call(self, x):
            if not isinstance(x, tf.RaggedTensor):  # Keras traces that too.
                return x
            return tf.RaggedTensor.from_row_lengths(x, [x.nrows()])

    model = OneDocument()
    model(tf.ragged.constant([[1.0]]))
    kl.export_saved_model(model, tmp_path, input_signature=tf.RaggedTensorSpec([None, None]))
    loaded = tf.saved_model.load(tmp_path)
    results = loaded.serve([1.0, 2, 3, 4], [0, 2, 4])
    assert_equal(results["values"], [[1, 2], [3, 4]])
    assert_equal(results["row_splits"], [0, 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="no more ragged axes than the inputs"):
        loaded.serve([1.0, 2, 3, 4], [0, 1, 4])


def test_a_subclassed_model_takes_a_signature(tmp_path):
    class Model(keras.Model):
        def call(self, x):
            return tf_ops.cummax(x, 1)

    model = Model()
    model(RAGGED)
    kl.export_saved_model(
        model, tmp_path, input_signature=tf.RaggedTensorSpec([None, None, 4], ragged_rank=1)
    )
    assert_close(
        tf.saved_model.load(tmp_path).serve(RAGGED.values, RAGGED.row_splits)["values"],
        model(RAGGED),
    )


@pytest.mark.thorough
def test_importing_the_ops_alone_is_enough_to_differentiate_an_export(tmp_path):
    model, x = every_layer_model(ragged=False), tf.constant(DENSE)
    kl.export_saved_model(model, tmp_path / "model", input_signature=tf.TensorSpec(x.shape))
    np.savez(tmp_path / "data.npz", x=x, slope=gradient(model, x))
    code = """
        import numpy as np, tensorflow as tf, tf_ops
        data, loaded = np.load("data.npz"), tf.saved_model.load("model")
        x = tf.Variable(data["x"])
        with tf.GradientTape() as tape:
            y = loaded.serve(x)
        np.testing.assert_allclose(tape.gradient(y, x), data["slope"], rtol=1e-4, atol=1e-6)
    """
    run_python(code, cwd=tmp_path)


@pytest.mark.parametrize("portable", [False, True])
def test_an_export_can_be_differentiated(portable, tmp_path):
    kl.export_saved_model(
        keras.Sequential([keras.Input((None,)), kl.CumProd()]), tmp_path, portable=portable
    )
    loaded, x = tf.saved_model.load(tmp_path), tf.Variable([[4.0, 0, 0, 7]])
    with tf.GradientTape() as tape:
        y = loaded.serve(x)
    assert_equal(tape.gradient(y, x), [[1, 4, 0, 0]])


@pytest.mark.thorough
@pytest.mark.parametrize("length", [4, None])
def test_a_portable_export_has_second_derivatives_and_a_gradient_under_xla(length, tmp_path):
    model = keras.Sequential([keras.Input((length,)), kl.CumProd(), kl.CumLogSumExp(), kl.CumSum()])
    kl.export_saved_model(
        model, tmp_path, portable=True, input_signature=tf.TensorSpec([None, length])
    )
    loaded, x = tf.saved_model.load(tmp_path), np.float32([[1, 0, 0.5, 2]])

    def slope(x):
        return reference.finite_differences(
            lambda x: np.log(np.exp(x.cumprod()).cumsum()).cumsum().sum(), x
        )

    first = functools.partial(gradient, loaded.serve)
    assert_close(modes.xla(first)(tf.constant(x)), slope(np.float64(x)))
    expected = reference.directional_derivative(slope, [np.float64(x)], [np.ones((1, 4))], 1e-3)
    assert_close(gradient(first, tf.constant(x)), expected, 1e-4)


@pytest.mark.thorough
def test_so_has_one_of_a_ragged_model(tmp_path):
    model = keras.Sequential([keras.Input((None,), ragged=True), kl.CumProd()])
    kl.export_saved_model(model, tmp_path, portable=True)
    loaded, x = tf.saved_model.load(tmp_path), tf.constant([2.0, 3, 5])
    first = functools.partial(gradient, lambda x: loaded.serve(x, np.int64([0, 2, 3]))["values"])
    assert_equal(modes.xla(first)(x), [1 + 3, 2, 1])  # Of x0 + x0 x1 + x2.
    assert_equal(gradient(first, x), [1, 1, 0])


@pytest.mark.thorough
@pytest.mark.parametrize("activation", ["tanh", "softsign"])
def test_a_portable_export_of_a_cell_has_first_derivatives(activation, tmp_path):
    layer = kl.RaggedScan(keras.layers.LSTMCell(2, activation), reverse=True)
    model = keras.Sequential([keras.Input((None, FEATURES + 1), ragged=True), layer])
    kl.export_saved_model(model, tmp_path, portable=True)
    loaded = tf.saved_model.load(tmp_path)
    actual = gradient(lambda x: loaded.serve(x, RAGGED.row_splits)["values"], RAGGED.values)
    assert_close(actual, gradient(lambda x: model(RAGGED.with_values(x)), RAGGED.values))


@needs_native_build
def test_a_leaked_custom_op_is_named_and_the_old_export_is_kept(tmp_path):
    cached = tf.function(tf_ops.cumsum).get_concrete_function(tf.TensorSpec([None, 2]))
    leaky = keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: cached(x), (2,))])
    path = tmp_path / "model"
    kl.export_saved_model(keras.Sequential([keras.Input((2,)), kl.CumSum()]), path)
    with pytest.raises(ValueError, match="KerasScan>Scan"):
        kl.export_saved_model(leaky, path, portable=True)
    assert list(tmp_path.iterdir()) == [path]
    assert_equal(tf.saved_model.load(path).serve([[1.0, 2.0]]), [[1, 3]])
    kl.export_saved_model(leaky, path)
    assert_equal(tf.saved_model.load(path).serve([[1.0, 2.0]]), [[1, 2]])


def masked_model(length):
    layers = [keras.layers.Masking(), kl.PerStep(keras.layers.Dense(2)), kl.MinGRU(2)]
    return keras.Sequential([keras.Input((length, FEATURES + 1)), *layers])


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("make", "length"), [(dense_model, 6), (dense_model, None), (masked_model, 6)]
)
def test_litert_runs_a_portable_export_on_built_in_ops(make, length, tmp_path):
    model, x = make(length), DENSE * np.float32([1, 0, 1, 1, 1, 0])[:, None]
    kl.export_saved_model(model, tmp_path, portable=True)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    serve = Interpreter(model_content=converter.convert()).get_signature_runner()
    (name,) = serve.get_input_details()
    (output,) = serve(**{name: x}).values()
    assert_close(output, model(x))


def stacked_cells():
    stack = kl.RaggedScan([keras.layers.GRUCell(2), keras.layers.LSTMCell(2)])
    return keras.Sequential([keras.Input((None, 2)), keras.layers.Bidirectional(stack)])


@pytest.mark.parametrize("make", [stacked_cells, lambda: every_layer_model(ragged=True)])
def test_a_checkpoint_holds_every_weight(make, tmp_path):
    saved, restored = make(), make()
    saved.set_weights([weight + 1 for weight in saved.get_weights()])
    path = tf.train.Checkpoint(model=saved).write(str(tmp_path / "weights"))
    tf.train.Checkpoint(model=restored).read(path).assert_consumed()
    np.testing.assert_equal(restored.get_weights(), saved.get_weights())


@pytest.mark.parametrize(
    ("make", "first", "second"),
    [
        (lambda: keras.layers.Dense(2), kl.PerStep, kl.PerStep),
        (lambda: keras.layers.Dense(2), kl.PerStep, None),
        (lambda: keras.layers.Dense(2), None, kl.PerStep),
        (lambda: keras.Sequential([keras.layers.Dense(2)]), kl.PerStep, kl.PerStep),
        (lambda: keras.layers.Conv1D(2, 1), kl.WithPadding, kl.WithPadding),
        (lambda: keras.layers.Conv1D(2, 1), kl.WithPadding, None),
        (
            lambda: keras.layers.GRUCell(2),
            kl.RaggedScan,
            functools.partial(kl.RaggedScan, reverse=True),
        ),
    ],
)
def test_a_shared_layer_is_still_shared_when_loaded(make, first, second, tmp_path):
    shared, x = make(), keras.Input((None, 2))
    first, second = (shared if wrap is None else wrap(shared) for wrap in (first, second))
    model = keras.Model(x, second(keras.layers.Activation("tanh")(first(x))))
    for _ in range(2):
        model.save(tmp_path / "model.keras")
        loaded = keras.saving.load_model(tmp_path / "model.keras")
        assert len(loaded.weights) == len(shared.weights)
        assert_equal(loaded(DENSE[..., :2]), model(DENSE[..., :2]))
        model = loaded


def test_a_portable_export_leaves_out_our_check_under_xla(tmp_path):
    class Compiled(keras.layers.Layer):
        def call(self, x):
            return modes.xla(lambda x: tf_ops.cumsum(x, 1))(x)

        def compute_output_spec(self, x):
            return keras.KerasTensor(x.shape, ragged=True)

    model = keras.Sequential([keras.Input((None,), ragged=True), Compiled()])
    kl.export_saved_model(model, tmp_path, portable=True)
    served = tf.saved_model.load(tmp_path).serve(tf.ones(3), np.int64([0, 2, 3]))
    assert_equal(served["values"], [1, 2, 1])
