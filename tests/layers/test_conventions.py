"""One harness for what every layer promises: shapes, types, masks and serialisation."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
from tests.layers.catalogue import CUMULATIVE, FEATURES
from tests.support import assert_close, flat, ragged, random_rows

LAYERS = {
    **{
        layer.__name__: lambda layer=layer: layer(exclusive=layer is kl.CumSum, reverse=True)
        for layer in CUMULATIVE.values()
    },
    "ChannelMask": lambda: kl.ChannelMask(np.array([1, 0, 1])),
    "ChannelMask_indices": lambda: kl.ChannelMask(
        indices=[np.int64(2), range(2), slice(None, None, -2)]
    ),
    "ChannelMask_keep_shape": lambda: kl.ChannelMask(indices=-1, keep_shape=True),
    "RaggedScan": lambda: kl.RaggedScan("mean", return_state=True),
    "RaggedScan_total": lambda: kl.RaggedScan("prod", return_sequences=False),
    "RaggedScan_cell": lambda: kl.RaggedScan(keras.layers.LSTMCell(2), return_state=True),
    "LinearRecurrence": lambda: kl.LinearRecurrence(reverse=True, return_state=True),
    "MinGRU": lambda: kl.MinGRU(2, True, True, kernel_regularizer="l2", bias_initializer="ones"),
    "MinGRU_last": lambda: kl.MinGRU(2, go_backwards=True, use_bias=False),
    "PerStep": lambda: kl.PerStep(keras.layers.Dense(2)),
    "ToRagged": kl.ToRagged,
    "ToPadded": kl.ToPadded,
}
ROWS = random_rows([4, 1, 2], FEATURES)
DATA = {"dense": np.stack(random_rows([4] * 3, FEATURES)), "ragged": ragged(ROWS)}

pytestmark = pytest.mark.parametrize("name", LAYERS)


def apply(layer, x):
    return layer([x, x] if isinstance(layer, kl.LinearRecurrence) else x)


def model_of(layer, form):
    inputs = keras.Input((4 if form == "dense" else None, FEATURES), ragged=form == "ragged")
    return keras.Model(inputs, apply(layer, inputs))


@pytest.mark.parametrize("policy", ["float32", "float64", "mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("form", DATA)
def test_specs_match_results_under_each_policy(name, form, policy):
    keras.config.set_dtype_policy(policy)
    layer = LAYERS[name]()
    model = model_of(layer, form)
    signature = (
        tf.type_spec_from_value(DATA[form])
        if form == "ragged"
        else tf.TensorSpec([None, 4, FEATURES])
    )
    traced = tf.function(lambda x: model(x)).get_concrete_function(signature).structured_outputs
    for spec, result, symbolic in zip(
        model.outputs, *map(tf.nest.flatten, (model(DATA[form]), traced)), strict=True
    ):
        assert spec.dtype == result.dtype.name == layer.compute_dtype
        assert spec.ragged == isinstance(result, tf.RaggedTensor)
        assert result.shape.is_compatible_with(spec.shape)
        assert tuple(symbolic.shape)[1:] == spec.shape[1:]


@pytest.mark.parametrize("form", DATA)
def test_config_survives_json_and_a_keras_file(name, form, tmp_path):
    layer = LAYERS[name]()
    model = model_of(layer, form)
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(layer)))
    assert config["registered_name"] == f"keras_scan>{type(layer).__name__}"
    copy = keras.saving.deserialize_keras_object(config)
    assert json.dumps(copy.get_config()) == json.dumps(layer.get_config())

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for before, after in zip(
        *(tf.nest.flatten(m(DATA[form])) for m in (model, loaded)), strict=True
    ):
        assert np.array_equal(flat(before), flat(after))


@pytest.mark.parametrize("declared", [False, True])
def test_takes_the_nested_form_of_tf_ragged_constant(name, declared):
    layer = LAYERS[name]()
    run = model_of(layer, "ragged") if declared else lambda x: apply(layer, x)
    nested = tf.ragged.constant([row.tolist() for row in ROWS])
    results = (tf.function(run) if declared else run)(nested)
    for actual, expected in zip(*map(tf.nest.flatten, (results, run(DATA["ragged"]))), strict=True):
        assert_close(actual, expected)


def test_a_mask_is_passed_on_with_the_sequence(name):
    x = keras.layers.Masking()(DATA["ragged"].to_tensor())
    y = tf.nest.flatten(apply(LAYERS[name](), x))[0]
    mask = getattr(y, "_keras_mask", None)
    if len(y.shape) == 3 and name != "ToRagged":
        assert np.array_equal(mask, tf.sequence_mask([4, 1, 2]))
    else:
        assert mask is None


def test_xla_is_ruled_out_for_ragged_data_only(name):
    always = name.startswith(("RaggedScan", "PerStep", "To"))
    for form, expected in [("dense", not always), ("ragged", False)]:
        layer = LAYERS[name]()
        model_of(layer, form)
        assert layer.supports_jit == expected


def test_layers_without_weights_leave_integers_alone(name):
    layer, x = LAYERS[name](), np.arange(12, dtype="int64").reshape(2, 2, 3)
    if name.startswith(("ChannelMask", "To", "RaggedScan_total")) or name in (
        "CumSum",
        "CumProd",
        "CumMax",
        "CumMin",
    ):
        assert layer(keras.Input((2, 3), dtype="int64")).dtype == layer(x).dtype.name == "int64"
    elif name in ("CumLogSumExp", "LinearRecurrence"):
        with pytest.raises(TypeError, match="floats"):
            apply(layer, x)
    else:
        assert tf.nest.flatten(layer(x))[0].dtype == tf.float32
