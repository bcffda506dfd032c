"""Every sequence layer, with what a float64 loop says that it gives on one row alone."""

import keras
import numpy as np

import keras_layers as kl
from tests import reference

FEATURES = 3
CUMULATIVE = {
    "sum": kl.CumSum,
    "prod": kl.CumProd,
    "max": kl.CumMax,
    "min": kl.CumMin,
    "logsumexp": kl.CumLogSumExp,
}


def running(name, row, exclusive=False, reverse=False):
    if name != "mean":
        return reference.scan(name, row, 0, exclusive, reverse)
    sums, counts = (
        reference.scan("sum", x, 0, exclusive, reverse) for x in (row, np.ones_like(row))
    )
    return sums / np.maximum(counts, 1)


def min_gru(layer, row, initial=None):
    """The states, aligned with the row."""
    kernel, bias = (np.float64(weight) for weight in layer.get_weights()[:2])
    gate, candidate = np.split(row @ kernel + bias, 2, axis=1)
    z = 1 / (1 + np.exp(-gate))
    return reference.recurrence(
        1 - z, z * candidate, 0, layer.go_backwards, None if initial is None else {(): initial}
    )


def every_layer_model(ragged):
    """Sequences to one vector, through every layer that takes that kind of input."""
    x = inputs = keras.Input((None, FEATURES + 1), ragged=ragged)
    x = kl.ChannelMask(indices=[-1, slice(0, 2)])(x)
    x = kl.PerStep(keras.layers.Dense(4, "tanh"))(x)
    scans = [layer(reverse=i % 2)(x) for i, layer in enumerate(CUMULATIVE.values())]
    x = kl.LinearRecurrence()([x, kl.CumSum()(scans)[-1]])
    x = kl.MinGRU(4, return_sequences=True, go_backwards=True)(x)
    x = kl.RaggedScan(keras.layers.LSTMCell(3))(kl.ToRagged()(kl.ToPadded()(x)))
    x = kl.ChannelMask([1, 0, 1], keep_shape=True)(x)
    return keras.Model(inputs, kl.RaggedScan("mean", return_sequences=False)(x))


def dense_model(length=6):
    """The layers that XLA compiles and LiteRT converts."""
    return keras.Sequential(
        [
            keras.Input((length, FEATURES + 1)),
            kl.ChannelMask([1, 0, 1, 1]),
            keras.layers.Dense(4, "tanh"),
            *(
                layer(reverse=i % 2)
                for i, layer in enumerate(
                    [kl.CumProd, kl.CumSum, kl.CumMax, kl.CumLogSumExp, kl.CumMin]
                )
            ),
            kl.MinGRU(3),
        ]
    )
