"""fit, evaluate and predict: under mixed precision, under XLA, and distributed."""

import contextlib
import json
import socket
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
from keras_layers._tensorflow.layer import _warn_of_recompiling
from tests import trainings
from tests.layers.catalogue import FEATURES, every_layer_model
from tests.support import assert_close, ragged, random_rows, run_python, thorough
from tf_ops._tensorflow import private

L = keras.layers
DENSE = np.stack(random_rows([6] * 16, FEATURES + 1))
RAGGED = ragged(random_rows([3, 0, 7, 1, 4, 4, 9, 2] * 2, FEATURES + 1))
TARGETS = np.full((16, 3), 0.3, "float32")


@pytest.fixture
def keras_sees_a_gpu():
    devices = [
        *tf.config.list_physical_devices("CPU"),
        tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU"),
    ]
    with mock.patch.object(tf.config, "list_physical_devices", return_value=devices):
        yield


class XlaSpy(keras.layers.Identity):
    saw_xla = False

    def call(self, inputs):
        self.saw_xla |= private.is_tracing_for_xla()
        return inputs


@pytest.mark.parametrize("policy", ["float32", *thorough("mixed_bfloat16", "mixed_float16")])
@pytest.mark.parametrize("x", [DENSE, RAGGED], ids=["dense", "ragged"])
def test_every_layer_fits_evaluates_and_predicts(x, policy):
    keras.config.set_dtype_policy(policy)
    model = every_layer_model(ragged=x is RAGGED)
    model.compile(keras.optimizers.Adam(0.02), "mse")
    start = model.get_weights()
    losses = model.fit(x, TARGETS, batch_size=5, epochs=4).history["loss"]
    assert losses[-1] < losses[0]
    assert not any(np.array_equal(*pair) for pair in zip(start, model.get_weights(), strict=True))
    errors = np.float32(model.predict(x, batch_size=5)) - TARGETS
    assert_close(model.evaluate(x, TARGETS), np.mean(errors**2), 1e-3)


@pytest.mark.parametrize("name", [trainings.COMPILED[0], *thorough(*trainings.COMPILED[1:])])
def test_a_model_that_compiles_by_default_follows_its_uncompiled_curve(name, keras_sees_a_gpu):
    curves = []
    for uses_xla in (True, False):
        keras.utils.set_random_seed(0)
        model, x, y = trainings.ALL[name]()
        assert model.jit_compile
        model.jit_compile = uses_xla
        curves.append(model.fit(x, y, epochs=5, shuffle=False).history)
    assert curves[0]["loss"][-1] < curves[0]["loss"][0]
    for key in curves[1]:
        np.testing.assert_allclose(curves[0][key], curves[1][key], rtol=1e-4)


class Holder(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.layer = kl.CumSum()

    def call(self, x):
        return self.layer(x)


def nested_functional(x):
    inner = keras.Input(x.shape[1:])
    return keras.Model(inner, kl.CumSum()(inner))(x)


PLACES = {
    "first": lambda x: kl.CumSum()(x),
    "by_keyword": lambda x: kl.CumSum()(inputs=x),
    "after_activation": lambda x: kl.CumMax()(L.Activation("tanh")(x)),
    "after_normalization": lambda x: kl.MinGRU(2)(L.LayerNormalization()(x)),
    "after_lambda": lambda x: kl.ChannelMask(indices=[0])(L.Lambda(tf.abs, x.shape[1:])(x)),
    "after_arithmetic": lambda x: kl.LinearRecurrence()([x * 0.5, x + x]),
}
WRAPPED_PLACES = {
    "in_bidirectional": lambda x: L.Bidirectional(kl.MinGRU(2))(x),
    "in_sequential": lambda x: keras.Sequential([L.Activation("tanh"), kl.CumSum()])(x),
    "in_functional": nested_functional,
    "in_a_layer": lambda x: Holder()(x),
}


def compiles_by_default(place, length, is_ragged):
    x = keras.Input((length, FEATURES), ragged=is_ragged)
    model = keras.Model(x, (PLACES | WRAPPED_PLACES)[place](x))
    with keras.saving.custom_object_scope({"Holder": Holder, "abs": tf.abs}):
        models = [model, keras.Model.from_config(model.get_config())]
    for model in models:
        model.compile("sgd", "mse")
    (choice,) = {model.jit_compile for model in models}
    return choice


@pytest.mark.parametrize("place", PLACES | WRAPPED_PLACES)
def test_a_ragged_input_turns_xla_off_wherever_the_layer_stands(place, keras_sees_a_gpu):
    assert not compiles_by_default(place, None, is_ragged=True)
    assert compiles_by_default(place, 5, is_ragged=False)
    if place in PLACES:
        assert not compiles_by_default(place, 5, is_ragged=True)


def test_xla_can_be_allowed_for_padded_input_of_unknown_length(keras_sees_a_gpu):
    model = keras.Sequential([keras.Input((None, FEATURES + 1)), kl.MinGRU(3), spy := XlaSpy()])
    model.layers[0].supports_jit = True
    model.compile("sgd", "mse")
    model.fit(DENSE, TARGETS)
    assert spy.saw_xla


def test_ragged_values_under_xla_warn_once():
    _warn_of_recompiling.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for layer in (kl.CumSum(), kl.CumMax()):
            assert_close(tf.function(layer, jit_compile=True)(RAGGED), layer(RAGGED))
    assert sum("jit_compile=False" in str(warning.message) for warning in caught) == 1


@pytest.mark.thorough
def test_the_training_path_passes_op_determinism():
    run_python("""
        import keras, numpy as np, tensorflow as tf
        from tests.layers import test_training as t
        tf.config.experimental.enable_op_determinism()
        weights = []
        for _ in range(2):
            keras.utils.clear_session()  # TensorFlow orders a sum's terms by their layers' names.
            keras.utils.set_random_seed(0)
            model = t.every_layer_model(ragged=True)
            model.compile("adam", "mse")
            model.fit(t.RAGGED, t.TARGETS, batch_size=4, verbose=0)
            weights.append(np.concatenate([w.ravel() for w in model.get_weights()]))
        assert np.array_equal(*weights)
    """)


def train_distributed(how, **environment):
    code = "import sys; from tests.layers import distributed; distributed.main(sys.argv[1])"
    return json.loads(
        run_python(code, how, CUDA_VISIBLE_DEVICES="", **environment).splitlines()[-1]
    )


@pytest.mark.thorough
def test_distributed_training_matches_one_device():
    single = train_distributed("single")
    assert single["losses"][-1] < single["losses"][0]
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, two)]}

    def worker(index):
        config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        return train_distributed("multi_worker", TF_CONFIG=json.dumps(config))

    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(worker, range(2)))
    for run in [*runs, train_distributed("mirrored")]:
        assert run["replicas"] == 2
        assert_close(run["weights"], single["weights"])
        assert_close(run["losses"], single["losses"])


@pytest.mark.parametrize(
    ("holder", "make"),
    [
        (kl.RaggedScan, lambda: keras.layers.GRUCell(2)),
        (kl.RaggedScan, lambda: [keras.layers.GRUCell(2), keras.layers.LSTMCell(2)]),
        (kl.PerStep, lambda: keras.Sequential([keras.layers.Dense(2)])),
        (kl.WithPadding, lambda: keras.layers.Conv1D(2, 1)),
    ],
)
def test_a_frozen_layer_freezes_what_it_holds_and_a_saved_one_stays_as_it_was(holder, make):
    layer = holder(make(), trainable=False)
    model = keras.Sequential([keras.Input((None, 2), ragged=True), layer])
    assert model.weights and not model.trainable_weights
    assert not keras.models.clone_model(model).trainable_weights

    (layer.step if holder is kl.RaggedScan else layer.layer).trainable = True
    copy = keras.models.clone_model(model)
    assert not copy.layers[0].trainable and len(copy.trainable_weights) == len(model.weights)


@pytest.mark.thorough
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize("mode", ["full", "larger_than"])
def test_ragged_training_under_remat_is_the_same(mode, policy):
    def trained(remat):
        keras.utils.set_random_seed(0)
        with remat:
            cell = keras.layers.GRUCell(3, "elu", dropout=0.5)
            layers = [kl.MinGRU(3, True, dtype=policy), kl.CumSum(), kl.RaggedScan(cell)]
            layers += [
                kl.PerStep(keras.layers.Dense(3)),
                kl.Mamba(2),
                kl.RaggedScan("max", return_sequences=False),
            ]
        model = keras.Sequential([keras.Input((None, 3), ragged=True), *layers])
        model.compile("sgd", "mse")
        with mock.patch.object(layers[0], "call", wraps=layers[0].call) as call:
            model.fit(ragged(random_rows([3, 0, 2], 3)), np.ones((3, 3)), verbose=0, shuffle=False)
        return model.get_weights(), call.call_count

    plain, calls = trained(contextlib.nullcontext())
    recomputed, more_calls = trained(keras.RematScope(mode, output_size_threshold=1))
    assert more_calls == 2 * calls
    for actual, expected in zip(recomputed, plain, strict=True):
        assert_close(actual, expected)
