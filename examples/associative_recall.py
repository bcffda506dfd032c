"""Associative recall: see pairs of a key and a value, and then give the value of each key.

A matrix state can store the pairs, where a vector must squeeze them all in. So this compares gated
DeltaNet with MinGRU, behind a convolution that lets it too see a key beside its value.
"""

import time

import keras
import numpy as np

from keras_layers import CausalConv1D, GatedDeltaNet, MinGRU

SYMBOLS, WIDTH = 32, 64


def draw(rows: int, pairs: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tokens, targets, and weights that are 1 at the questions. Values have their own tokens."""
    random = np.random.default_rng(seed)
    keys = random.random((rows, SYMBOLS)).argsort()[:, :pairs]
    values = random.integers(SYMBOLS, size=(rows, pairs))
    order = random.random((rows, pairs)).argsort()
    shown = np.stack([keys, SYMBOLS + values], 2).reshape(rows, -1)
    tokens = np.concatenate([shown, np.take_along_axis(keys, order, 1)], 1)
    targets = np.concatenate([0 * shown, np.take_along_axis(values, order, 1)], 1)
    return tokens, targets, np.broadcast_to(np.arange(3 * pairs) >= 2 * pairs, tokens.shape) * 1.0


def build_model(name: str, pairs: int) -> keras.Model:
    tokens = keras.Input((3 * pairs,), dtype="int32")
    x = keras.layers.Embedding(2 * SYMBOLS, WIDTH, "lecun_normal")(tokens)
    x = keras.layers.LayerNormalization()(x)
    if name == "GatedDeltaNet":
        y = GatedDeltaNet(2, 32)(x)
    else:
        y = MinGRU(2 * WIDTH, return_sequences=True)(CausalConv1D(4, activation="silu")(x))
    model = keras.Model(tokens, keras.layers.Dense(SYMBOLS, "softmax")(y))
    model.compile(
        keras.optimizers.Adam(0.01),
        "sparse_categorical_crossentropy",
        weighted_metrics=["accuracy"],
    )
    return model


def main(
    pairs: int = 12, rows: int = 64_000, names: tuple[str, ...] = ("GatedDeltaNet", "MinGRU")
) -> dict[str, float]:
    """Each model's accuracy on new rows, after one pass over `rows` others."""
    tokens, targets, weights = draw(rows, pairs, seed=0)
    *test, test_weights = draw(1000, pairs, seed=1)
    results = {}
    for name in names:
        keras.utils.set_random_seed(0)
        model, start = build_model(name, pairs), time.perf_counter()
        model.fit(tokens, targets, sample_weight=weights, batch_size=64, verbose=0)
        seconds = time.perf_counter() - start
        results[name] = model.evaluate(*test, sample_weight=test_weights, verbose=0)[1]
        print(f"{name}, {model.count_params()} weights: {results[name]:.1%} after {seconds:.0f} s")
    return results


if __name__ == "__main__":
    main()
