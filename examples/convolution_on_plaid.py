"""A convolution in front of a GRU, on the appliance currents of PLAID: ragged, and all padded."""

import time

import keras
from keras import layers

from examples import sequence_data
from keras_layers import RaggedScan, WithPadding


def build_model(is_ragged: bool) -> keras.Model:
    currents = keras.Input((None, 1), ragged=is_ragged)
    convolution = layers.Conv1D(16, 9, padding="same", activation="tanh")
    if is_ragged:
        x = WithPadding(convolution)(currents)
        x = RaggedScan(layers.GRUCell(32))(x)
        x = RaggedScan("mean", return_sequences=False)(x)
    else:  # The convolution and the GRU both drop the mask, so it is passed by hand.
        x = convolution(currents)
        mask = keras.ops.any(keras.ops.not_equal(currents, 0), axis=-1)
        x = layers.GRU(32, return_sequences=True)(x, mask=mask)
        x = layers.GlobalAveragePooling1D()(x, mask=mask)
    model = keras.Model(currents, layers.Dense(11, "softmax")(x))
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    return model


def main(epochs: int = 20, names: tuple[str, ...] = ("ragged", "stock")) -> dict[str, float]:
    """For each model, the test accuracy."""
    splits, results = sequence_data.load("plaid"), {}
    for name in names:
        keras.utils.set_random_seed(0)
        train, test = (sequence_data.batches(split, is_padded=name == "stock") for split in splits)
        model, start = build_model(name == "ragged"), time.perf_counter()
        model.fit(train, epochs=epochs, shuffle=False, verbose=0)
        seconds = time.perf_counter() - start
        results[name] = model.evaluate(test, verbose=0)[1]
        print(f"{name}: accuracy {results[name]:.1%}, {epochs} epochs in {seconds:.0f} s")
    return results


if __name__ == "__main__":
    main()
