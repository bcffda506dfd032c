"""Models that LiteRT has quantized."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_layers as kl
from tests.layers.catalogue import BLOCKS, FEATURES, apply_all
from tests.layers.runtimes import as_arrays

pytestmark = pytest.mark.thorough

L = keras.layers


def in_int8(model, samples, folder):
    kl.export_saved_model(model, folder, portable=True)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: iter(samples)
    return Interpreter(model_content=converter.convert()).get_signature_runner()


QUANTIZED = ["sum", "prod", "max", "logsumexp", "reverse_mean", "min_gru", "gru", "causal_conv"]


@pytest.mark.parametrize(
    ("form", "names"),
    [
        ("ragged", QUANTIZED),
        ("masked", QUANTIZED),
        *(
            pytest.param(form, [name], marks=pytest.mark.opt_in, id=f"{form}-{name}")
            for form in ("ragged", "masked")
            for name in ["min", "reverse_max", "reverse_logsumexp", "exclusive_sum", "mamba"]
        ),
    ],
)
def test_int8_costs_only_its_rounding(form, names, tmp_path):
    keras.utils.set_random_seed(0)
    inputs, random = keras.Input((None, FEATURES), ragged=form == "ragged", name="x"), np.random
    x = inputs if form == "ragged" else L.Masking()(inputs)
    stock = {"pool": L.MaxPooling1D(2, 1, "same"), "average": L.AveragePooling1D(3, 1, "same")}
    outputs = {name: kl.WithPadding(layer)(x) for name, layer in stock.items()}
    model = keras.Model(inputs, outputs | {n: apply_all(BLOCKS[n].make(), x) for n in names})
    batches = [np.float32(random.uniform(-0.5, 2, (2, 300, FEATURES))) for _ in range(8)]
    if form == "ragged":
        batches = [tf.RaggedTensor.from_tensor(batch, [300, 5]) for batch in batches]
        samples = [dict(zip(["values", "row_splits"], as_arrays(x), strict=True)) for x in batches]
    else:
        batches = [np.float32(x * (random.random((2, 300, 1)) < 0.7)) for x in batches]
        samples = [{"x": x} for x in batches]
    outputs = in_int8(model, samples, tmp_path)(**samples[0])
    for name, y in model(batches[0]).items():
        actual, (expected, *_) = outputs[name + "_values" * (form == "ragged")], as_arrays(y)
        assert np.abs(actual - expected).max() < 0.05 * np.abs(expected).max(), name


@pytest.mark.parametrize(
    "make", [lambda: kl.CumMax(exclusive=True), lambda: kl.RaggedScan("min", return_state=True)]
)
def test_int8_has_no_infinity_to_start_from(make, tmp_path):
    x, sample = keras.Input((None, 1), name="x"), {"x": np.float32([[[1], [3], [-2]]])}
    run = in_int8(keras.Model(x, make()(x)), [sample], tmp_path)
    with pytest.raises(RuntimeError, match="gather index out of bounds"):
        run(**sample)
