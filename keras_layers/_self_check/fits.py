"""A small model's loss curve on padded data, with and without XLA, and on ragged data."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import keras_layers as kl
from keras_layers._self_check.comparison import Comparison

LENGTHS = [3, 12, 7, 1, 9, 4, 12, 6]
FEATURES = 4


def _curve(is_ragged: bool, uses_xla: bool) -> dict[str, Any]:
    random = np.random.default_rng(0)
    steps = random.normal(size=(sum(LENGTHS), FEATURES)).astype("float32")
    x = tf.RaggedTensor.from_row_splits(steps, np.cumsum([0, *LENGTHS]), validate=False)
    y = x.with_values(np.tanh(steps[:, :2]))
    layers = [
        keras.Input((None if is_ragged else max(LENGTHS), FEATURES), ragged=is_ragged),
        kl.Mamba2(2, head_size=2) if is_ragged else keras.layers.Masking(),
        kl.MinGRU(3, return_sequences=True),
        kl.CumMax(),
        kl.ChannelMask(indices=[2, 0]),
    ]
    model = keras.Sequential(layers)
    model.set_weights([random.normal(0, 0.5, weight.shape) for weight in model.weights])
    model.compile(keras.optimizers.SGD(0.1), kl.RaggedLoss("mse"), jit_compile=uses_xla)
    data = (x, y) if is_ragged else (x.to_tensor(), y.to_tensor())
    history = model.fit(*data, epochs=10, shuffle=False, verbose=0).history
    return {"losses": history["loss"]}


def comparisons(is_ragged: bool, uses_xla: bool) -> list[Comparison]:
    return [Comparison("float32", functools.partial(_curve, is_ragged), 1e-3, uses_xla)]
