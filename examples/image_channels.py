"""Trains a convolutional network on five of the eight channels of 256 x 256 images."""

import keras
import numpy as np

from keras_layers import ChannelMask

IMAGE_SHAPE = (256, 256, 8)
# The same as `indices=[1, 2, 3, 4, 6]`, or `indices=[range(1, 5), 6]`.
KEPT = [False, True, True, True, True, False, True, False]


def build_model(select: keras.layers.Layer) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input(IMAGE_SHAPE),
            select,
            keras.layers.Conv2D(8, 3, padding="same", activation="relu"),
            *(keras.layers.Conv2D(8, 7, 4, "same", activation="relu") for _ in range(4)),
            keras.layers.Flatten(),
            keras.layers.Dense(1),
        ]
    )
    model.compile("adam", "mse")
    return model


def main(epochs: int = 10) -> list[float]:
    keras.utils.set_random_seed(0)
    brightness = np.random.uniform(size=(32, 1, 1, 1))
    images = (brightness + np.random.normal(0, 0.1, (32, *IMAGE_SHAPE))).astype("float32")
    images[..., np.logical_not(KEPT)] = np.nan  # Broken sensors, which must not matter.

    model = build_model(ChannelMask(KEPT))
    history = model.fit(images, brightness.ravel(), batch_size=32, epochs=epochs, verbose=2)
    return list(history.history["loss"])


if __name__ == "__main__":
    main()
