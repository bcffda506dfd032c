"""Fits a distribution over ordered bins with a loss on its CDF: the ranked probability score."""

import keras
import numpy as np

from keras_layers import CumSum

BINS = 10


def main(epochs: int = 30, exclusive: bool = False) -> list[float]:
    keras.utils.set_random_seed(0)
    x = np.random.uniform(-1, 1, (1024, 1))
    bins = np.clip(np.round(4.5 + 4 * x + np.random.normal(0, 0.5, x.shape)), 0, BINS - 1)
    # P(bin < k) if exclusive, and P(bin <= k) otherwise.
    observed_cdf = (bins < np.arange(BINS)) if exclusive else (bins <= np.arange(BINS))

    model = keras.Sequential(
        [
            keras.Input((1,)),
            keras.layers.Dense(32, "tanh"),
            keras.layers.Dense(BINS, "softmax"),
            CumSum(exclusive=exclusive),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "mse")
    losses: list[float] = model.fit(x, observed_cdf, epochs=epochs, verbose=0).history["loss"]
    print(f"Ranked probability score: {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    print("CDF at x = 0:", model.predict(np.zeros((1, 1)), verbose=0)[0].round(2))
    return losses


if __name__ == "__main__":
    main()
