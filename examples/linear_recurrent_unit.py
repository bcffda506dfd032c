"""A linear recurrent unit on the appliance currents of PLAID, beside a stock GRU.

The unit is from Orvieto et al. (2023), "Resurrecting Recurrent Neural Networks for Long Sequences".
"""

import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from examples import sequence_data
from keras_layers import LinearRecurrence, PerStep, RaggedScan


@keras.saving.register_keras_serializable("examples")
class LRU(layers.Layer):
    """Each state turns by an angle and shrinks at every step: one complex gate for each."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.project = PerStep(layers.Dense(2 * units, use_bias=False))
        self.recurrence = LinearRecurrence()

    def build(self, shape: tuple[int | None, ...]) -> None:
        self.project.build(shape)
        self.log_rate = self._log_uniform("log_rate", 0.005, 0.3)
        self.log_angle = self._log_uniform("log_angle", 0.005, 1.0)

    def call(self, x: Any) -> Any:
        rate, angle = tf.exp(self.log_rate), tf.exp(self.log_angle)
        gate = tf.exp(tf.complex(-rate, angle))
        gain = tf.sqrt(-tf.math.expm1(-2 * rate))  # So that slow states are no larger.
        terms = self.project(x)
        b = tf.complex(terms[..., : self.units] * gain, terms[..., self.units :] * gain)
        h = self.recurrence([gate, b])
        return tf.concat([tf.math.real(h), tf.math.imag(h)], -1)

    def compute_output_spec(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((*x.shape[:2], 2 * self.units), x.dtype, ragged=x.ragged)

    def _log_uniform(self, name: str, low: float, high: float) -> keras.Variable:
        initializer = keras.initializers.RandomUniform(np.log(low), np.log(high))
        return self.add_weight((self.units,), initializer, name=name)


def build_model(name: str) -> keras.Model:
    currents = keras.Input((None, 1), ragged=name == "LRU")
    if name == "LRU":
        x = PerStep(layers.Dense(64, "gelu"))(LRU(32)(currents))
        x = RaggedScan("mean", return_sequences=False)(x)
    else:
        mask = keras.ops.any(keras.ops.not_equal(currents, 0), axis=-1)
        x = layers.Dense(64, "gelu")(layers.GRU(32, return_sequences=True)(currents, mask=mask))
        x = layers.GlobalAveragePooling1D()(x, mask=mask)
    model = keras.Model(currents, layers.Dense(11, "softmax")(x))
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    return model


def main(epochs: int = 20, names: tuple[str, ...] = ("LRU", "GRU")) -> dict[str, float]:
    """For each model, the test accuracy."""
    splits, results = sequence_data.load("plaid"), {}
    for name in names:
        keras.utils.set_random_seed(0)
        train, test = (sequence_data.batches(split, is_padded=name == "GRU") for split in splits)
        model, start = build_model(name), time.perf_counter()
        model.fit(train, epochs=epochs, shuffle=False, verbose=0)
        seconds = time.perf_counter() - start
        results[name] = model.evaluate(test, verbose=0)[1]
        print(f"{name}: accuracy {results[name]:.1%}, {epochs} epochs in {seconds:.0f} s")
    return results


if __name__ == "__main__":
    main()
