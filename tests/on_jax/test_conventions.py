"""What every layer promises, and what only TensorFlow can do."""

import subprocess
import sys
from types import SimpleNamespace

import jax
import keras
import numpy as np
import pytest

import keras_layers as kl
from bazel.launcher import ROOT
from tests.layers.catalogue import FEATURES, LAYERS, apply, output_type
from tests.manual import JAX_EXAMPLE
from tests.on_jax.support import DENSE_LAYERS, IS_REAL, allowing, assert_close, drawn, masked, steps

every_layer = pytest.mark.parametrize("name", DENSE_LAYERS)


def model_of(layer):
    inputs = keras.Input((None, FEATURES))
    return keras.Model(inputs, apply(layer, keras.layers.Masking()(inputs)))


@every_layer
@pytest.mark.parametrize(
    "policy", ["mixed_bfloat16", pytest.param("mixed_float16", marks=pytest.mark.thorough)]
)
def test_specs_match_results_and_xla_is_on(name, policy):
    keras.config.set_dtype_policy(policy)
    layer = LAYERS[name]()
    model = model_of(layer)
    results = jax.tree.leaves(jax.eval_shape(model, drawn(4, 6, FEATURES)))
    assert [y.dtype.name for y in results] == [spec.dtype for spec in model.outputs]
    assert [y.shape[-1] for y in results] == [spec.shape[-1] for spec in model.outputs]
    assert results[0].dtype.name == output_type(layer) and layer.supports_jit


@pytest.mark.thorough
@pytest.mark.parametrize("name", [name for name in DENSE_LAYERS if "attention" not in name])
def test_float64_is_never_rounded(name):
    """Central differences over so small a step are noise in 32 bits, as Keras's attention is."""
    with allowing("float64"):
        keras.config.set_dtype_policy("float64")
        layer, loss = LAYERS[name](), kl.RaggedLoss("mse", dtype="float64")
        with jax.enable_x64():  # Or JAX fails to draw an orthogonal kernel.
            model_of(layer)

        @jax.jit
        @jax.value_and_grad
        def run(x):
            y = keras.tree.flatten(apply(layer, masked(x, IS_REAL)))[0]
            return loss(keras.ops.zeros_like(y), y)

        x, step = (np.float64(drawn(4, 6, FEATURES, seed=seed)) for seed in (0, 1))
        (above, _), (below, _), (_, gradient) = (
            jax.device_get(run(jax.numpy.asarray(x + size * step, "float64")))
            for size in (1e-7, -1e-7, 0)
        )
    assert_close(np.vdot(gradient, step), (above - below) / 2e-7, 1e-6)


@every_layer
def test_keras_infers_the_shape_of_a_users_layer_that_holds_one(name):
    layer = LAYERS[name]()
    expected = [y.shape for y in model_of(layer).outputs]

    class Holder(keras.layers.Layer):
        def call(self, x):
            return apply(layer, keras.layers.Masking()(x))

    outputs = Holder()(keras.Input((None, FEATURES)))
    assert [y.shape for y in keras.tree.flatten(outputs)] == expected


@pytest.mark.thorough
@every_layer
@pytest.mark.parametrize("shape", [(0, 6), (2, 0)], ids=["no_rows", "no_steps"])
def test_an_empty_batch_has_finite_results_and_gradients(name, shape):
    layer = LAYERS[name]()
    specs = model_of(layer).outputs

    def with_gradients(x):
        y, pull_back = jax.vjp(lambda x: apply(layer, masked(x, np.ones(shape, bool))), x)
        return y, pull_back(y)

    y, gradients = jax.jit(with_gradients)(drawn(*shape, FEATURES))
    for result, spec in zip(jax.tree.leaves(y), specs, strict=True):
        assert result.shape == (*shape[: len(spec.shape) - 1], spec.shape[-1])
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((y, gradients)))


@pytest.mark.thorough
@every_layer
def test_activity_is_regularized_over_real_steps_alone(name):
    layer = LAYERS[name]()
    layer = type(layer).from_config(layer.get_config() | {"activity_regularizer": "l2"})
    model_of(layer)

    @jax.jit
    def run(x):
        with keras.StatelessScope(collect_losses=True) as scope:
            outputs = jax.tree.leaves(apply(layer, masked(x, IS_REAL)))
        return outputs, sum(scope.losses[: len(outputs)])

    outputs, loss = run(steps())
    is_real = IS_REAL[:, ::-1] if getattr(layer, "go_backwards", False) else IS_REAL
    real = [np.asarray(y)[is_real] if y.ndim == 3 else y for y in outputs]
    assert_close(loss, sum(0.01 * np.sum(y**2) for y in real) / len(IS_REAL))


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(JAX_EXAMPLE, {})


def test_ragged_data_is_refused_with_the_remedy():
    rows = SimpleNamespace(flat_values=np.ones((3, 1)), shape=(2, None, 1))
    for use in (kl.CumSum(), lambda x: kl.RaggedLoss("mse")(x, x)):
        with pytest.raises(TypeError, match="Pad the rows and give them a mask"):
            use(rows)
    with pytest.raises(NotImplementedError, match="Leave `ToRagged` out"):
        kl.ToRagged()
    with pytest.raises((TypeError, ValueError), match="ragged"):
        keras.saving.load_model(ROOT / "tests/released/0.2.0/ragged.keras")


def test_so_is_an_export(tmp_path):
    for export in (kl.export_saved_model, kl.export_onnx, kl.export_litert):
        with pytest.raises(NotImplementedError, match="load that with KERAS_BACKEND=tensorflow"):
            export(model_of(kl.CumSum()), tmp_path / "export")
    assert not any(tmp_path.iterdir())


@pytest.mark.thorough
def test_and_keras_own_export_where_tensorflow_is_installed(tmp_path):
    code = f"""
import keras, keras_layers
model = keras.Sequential([keras.Input((4, 3)), keras_layers.CumSum()])
model(keras.ops.ones((2, 4, 3)))
model.export({str(tmp_path)!r})
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "load that with KERAS_BACKEND=tensorflow" in result.stderr


def test_a_build_without_the_binding_says_how_to_add_it():
    code = "from _keras_scan.installed import BUILD; BUILD['jax'] = None; import keras_layers"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "ImportError: keras-scan was built without its binding to JAX" in result.stderr


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"segment_ids": np.zeros((4, 6), "float32")}, TypeError, "must be integers"),
        ({"segment_ids": np.zeros((4, 5), "int32")}, ValueError, "must have the input's shape"),
        ({"initial_state": np.zeros((3, FEATURES), "float32")}, ValueError, "`initial_state` must"),
        ({"initial_state": np.zeros((4, FEATURES), "complex64")}, TypeError, "real"),
    ],
)
@pytest.mark.parametrize(
    "step", ["sum", keras.layers.GRUCell(FEATURES), keras.layers.GRUCell(FEATURES, "softsign")]
)
def test_bad_arguments_are_named(step, options, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(lambda x: kl.RaggedScan(step)(x, **options), drawn(4, 6, FEATURES))
