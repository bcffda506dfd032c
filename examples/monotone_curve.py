"""Learns a curve that can only rise, as the running sum of 12 positive weights."""

import keras
import numpy as np
import tensorflow as tf

import tf_ops

KNOTS = 12


class MonotoneCurve(keras.layers.Layer):
    """Maps a knot's number to the curve's height there."""

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.raw_rises = self.add_weight((KNOTS, 1), keras.initializers.Constant(-2))

    def call(self, knots: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf_ops.cumsum(tf.nn.softplus(self.raw_rises), axis=0), knots)


def main(epochs: int = 60) -> np.ndarray:
    keras.utils.set_random_seed(0)
    knots = np.random.randint(KNOTS, size=512)
    heights = np.sqrt(knots + 1) + np.random.normal(0, 0.3, 512)

    model = keras.Sequential([keras.Input((), dtype="int32"), MonotoneCurve()])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    model.fit(knots, heights, epochs=epochs, verbose=0)
    curve: np.ndarray = model.predict(np.arange(KNOTS), verbose=0)[:, 0]
    print("Learned:", curve.round(2))
    print("True:   ", np.sqrt(np.arange(KNOTS) + 1).round(2))
    return curve


if __name__ == "__main__":
    main()
