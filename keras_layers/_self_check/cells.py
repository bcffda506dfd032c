"""Each fused cell with its gradients: narrow on ragged rows, and wide on masked ones."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import keras_layers as kl
from keras_layers._self_check.comparison import Comparison
from keras_layers._sequences.values import flat_values

LENGTHS = [3, 12, 0, 7, 1, 9]
FEATURES = 4
CELLS = {
    "SimpleRNN": keras.layers.SimpleRNNCell,
    "GRU": keras.layers.GRUCell,
    "GRU that resets before": functools.partial(keras.layers.GRUCell, reset_after=False),
    "LSTM": keras.layers.LSTMCell,
}


def _results(name: str, units: int, is_ragged: bool, uses_xla: bool) -> dict[str, Any]:
    random = np.random.default_rng(0)
    layer = kl.RaggedScan(CELLS[name](units, recurrent_initializer="zeros"), reverse=is_ragged)
    layer.build((None, None, FEATURES))
    layer.set_weights([random.normal(0, 0.5 / units**0.5, w.shape) for w in layer.weights])
    mask = np.arange(max(LENGTHS)) < np.array(LENGTHS)[:, None]
    padded = random.normal(size=(*mask.shape, FEATURES)).astype("float32")

    def compute(x: tf.Tensor) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            if is_ragged:
                y = layer(
                    tf.RaggedTensor.from_row_splits(x, np.cumsum([0, *LENGTHS]), validate=False)
                )
            else:
                y = layer(x, mask=tf.constant(mask))
            loss = tf.reduce_sum(tf.sin(flat_values(y)))
        sources = {"input": x} | {weight.name: weight for weight in layer.weights}
        gradients = tape.gradient(loss, sources)
        return {"values": flat_values(y)} | {f"{key} gradient": d for key, d in gradients.items()}

    x = tf.constant(padded[mask] if is_ragged else padded)
    return dict((tf.function(compute, jit_compile=True) if uses_xla else compute)(x))


def comparisons() -> list[Comparison]:
    cases = [(name, units, units == 5, False) for name in CELLS for units in (5, 260)]
    return [
        Comparison(
            f"{name}, {units} units" + ", XLA" * uses_xla,
            functools.partial(_results, name, units, is_ragged),
            1e-4,
            uses_xla,
        )
        for name, units, is_ragged, uses_xla in [*cases, ("LSTM", 5, False, True)]
    ]
