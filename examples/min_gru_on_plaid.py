"""Compares MinGRU on ragged batches with GRU on padded ones, on the appliance currents of PLAID."""

import time

import keras
import numpy as np
import tensorflow as tf

from examples import sequence_data
from keras_layers import MinGRU, ToPadded


def build_model(name: str) -> keras.Model:
    recurrent = [MinGRU(64)] if name == "MinGRU" else [ToPadded(), keras.layers.GRU(64)]
    model = keras.Sequential(
        [keras.Input((None, 1), ragged=True), *recurrent, keras.layers.Dense(11, "softmax")]
    )
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    return model


def main(epochs: int = 20, seeds: int = 3, rows: int | None = None) -> dict[str, np.ndarray]:
    """For each model, the test accuracy and the seconds an epoch of every seed."""
    train, test = (
        tf.data.Dataset.from_tensor_slices(tuple(split)).take(rows or -1).cache()
        for split in sequence_data.load("plaid")
    )
    results = {}
    for name in ("MinGRU", "GRU"):
        runs = []
        for seed in range(seeds):
            keras.utils.set_random_seed(seed)
            model, batches = build_model(name), train.shuffle(1000).batch(32)
            model.fit(batches, verbose=0, shuffle=False)  # The first epoch also traces.
            start = time.perf_counter()
            model.fit(batches, epochs=epochs - 1, verbose=0, shuffle=False)
            seconds = (time.perf_counter() - start) / (epochs - 1)
            runs.append((model.evaluate(test.batch(32), verbose=0)[1], seconds))
            print(f"{name}, seed {seed}: accuracy {runs[-1][0]:.1%}, {seconds:.2f} s an epoch")
        results[name] = np.array(runs)
    for name, figures in results.items():
        accuracy, seconds = figures.mean(0)
        print(f"{name}, mean: accuracy {accuracy:.1%}, {seconds:.2f} s an epoch")
    return results


if __name__ == "__main__":
    main()
