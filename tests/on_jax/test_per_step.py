"""In a compiled step, what stands in for PerStep's masked steps never counts."""

import keras
import numpy as np
import pytest

import keras_layers as kl
from tests.layers.catalogue import FEATURES, MaskNaN
from tests.on_jax.support import IS_REAL, Penalizing, assert_close, drawn, steps

L = keras.layers
REAL = steps()[IS_REAL]


def loss_of(layer, **options):
    """In training, against targets of 0."""
    model = keras.Sequential([keras.Input((None, FEATURES)), MaskNaN(), kl.PerStep(layer)])
    model.compile(keras.optimizers.SGD(0.0), kl.RaggedLoss("mse"), **options)
    return model.train_on_batch(steps(), np.zeros_like(steps()))


def test_in_an_activity_regularizer():
    layer = keras.Sequential([L.Rescaling(1, 2), L.ActivityRegularization(l1=1), L.Rescaling(0)])
    assert_close(loss_of(layer), np.abs(REAL + 2).sum(1).mean())


@pytest.mark.parametrize(
    ("make", "expected", "message"),
    [
        (Penalizing, 2 * np.mean(REAL**2), "the loss that `penalizing"),
        (lambda: L.Lambda(lambda x: x - x.mean(0)), REAL.var(0).mean(), "the rest of its batch"),
        (lambda: keras.Sequential([L.BatchNormalization(epsilon=1e-9)]), 1, "PerStep of its own"),
    ],
)
def test_a_layer_that_reads_its_whole_batch_needs_an_uncompiled_step(make, expected, message):
    with pytest.raises(ValueError, match=message):
        loss_of(make())
    assert_close(loss_of(make(), jit_compile=False), expected)


def test_dropout_is_not_taken_for_one():
    layer = keras.Sequential([L.Rescaling(0, 1), L.Dropout(0.5), L.Rescaling(1, -1)])
    assert_close(loss_of(layer), 1)


@pytest.mark.parametrize("step_shape", [(FEATURES,), (5, FEATURES)])
def test_in_batch_statistics(step_shape):
    layer = kl.PerStep(L.BatchNormalization(momentum=0.0))
    inputs = [keras.Input((None, *step_shape)), keras.Input((None,), dtype="bool")]
    model = keras.Model(inputs, layer(inputs[0], mask=inputs[1]))
    model.compile("sgd", kl.RaggedLoss("mse"))
    x = drawn(*IS_REAL.shape, *step_shape)
    model.train_on_batch([x, IS_REAL], x)
    real = x[IS_REAL].reshape(-1, FEATURES)
    assert_close(layer.get_weights()[2:], [real.mean(0), real.var(0)])
