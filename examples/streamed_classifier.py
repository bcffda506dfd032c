"""Trains a speaker classifier on whole utterances, and streams it in int8 with no TensorFlow."""

import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from examples import sequence_data
from keras_layers import RaggedScan, Streaming, export_litert


def train(layer: keras.layers.Layer, data: sequence_data.Split, epochs: int) -> keras.Model:
    """A stock layer gets padded rows."""
    is_ragged = isinstance(layer, RaggedScan)
    frames = keras.Input((None, 12), ragged=is_ragged, name="frames")
    summary = layer(frames if is_ragged else keras.layers.Masking()(frames))
    model = keras.Model(frames, keras.layers.Dense(9, "softmax")(summary))
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    rows = data.sequences if is_ragged else data.sequences.to_tensor()
    model.fit(rows, data.labels, epochs=epochs, verbose=0)
    return model


def streamed_elsewhere(step: Path, rows: tf.RaggedTensor) -> np.ndarray:
    """The classes that another process finds, which has only the runtime."""
    np.savez(data := step.with_name("rows.npz"), *rows.numpy())
    program = Path(__file__).with_name("on_the_device.py")
    return np.array(subprocess.check_output([sys.executable, program, step, data]).split(), int)


def main(epochs: int = 40, with_stock: bool = True) -> dict[str, float]:
    """Test accuracies."""
    keras.utils.set_random_seed(0)
    training, test = sequence_data.load("japanese_vowels")
    model = train(RaggedScan(keras.layers.GRUCell(64), return_sequences=False), training, epochs)
    classes = {"whole": np.argmax(model(test.sequences), 1)}
    with tempfile.TemporaryDirectory() as folder:
        for name, quantize in {"float32": None, "int8": "int8"}.items():
            path = Path(folder, f"{name}.tflite")
            report = export_litert(
                Streaming(model), path, sample=training.sequences, quantize=quantize
            )
            print(f"{path.name}: {report.size:,} bytes, with an error of {report.error:.1g}")
            classes[f"streamed in {name}"] = streamed_elsewhere(path, test.sequences)
    if with_stock:
        stock = train(keras.layers.GRU(64), training, epochs)
        classes["stock, whole"] = np.argmax(stock(test.sequences.to_tensor()), 1)
    accuracies = {name: float(np.mean(found == test.labels)) for name, found in classes.items()}
    for name, accuracy in accuracies.items():
        print(f"{name}: {accuracy:.1%}")
    return accuracies


if __name__ == "__main__":
    main()
