"""Tells nine speakers apart from ragged utterances, then saves the model and loads it again."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from examples import sequence_data
from keras_layers import ChannelMask, CumSum, PerStep, RaggedScan, export_saved_model


def main(epochs: int = 40, path: Path = Path("out/speaker_classifier")) -> float:
    keras.utils.set_random_seed(0)
    train, test = sequence_data.load("japanese_vowels")
    model = keras.Sequential(
        [
            keras.Input((None, 12), ragged=True),
            ChannelMask(indices=range(10)),
            PerStep(keras.layers.Dense(64, "relu")),
            CumSum(),
            PerStep(keras.layers.Dense(64, "relu")),
            RaggedScan("mean", return_sequences=False),
            keras.layers.Dense(9, "softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    progress = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: print(
            f"epoch {epoch + 1:2}/{epochs}  loss {logs['loss']:.4f}"
        )
    )
    model.fit(*train, batch_size=32, epochs=epochs, verbose=0, callbacks=[progress])

    predictions = model.predict(test.sequences, verbose=0)
    accuracy = float(np.mean(predictions.argmax(1) == test.labels))
    print(f"Test accuracy: {accuracy:.1%} on {len(test.labels)} utterances")

    export_saved_model(model, path)
    loaded = tf.saved_model.load(str(path))
    served = loaded.serve(test.sequences.values, test.sequences.row_splits)
    np.testing.assert_allclose(served, predictions, atol=1e-5)
    print(f"Saved to {path} and loaded again: the predictions agree")
    return accuracy


if __name__ == "__main__":
    main()
