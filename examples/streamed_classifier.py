"""Trains a speaker classifier on whole utterances, then feeds them to LiteRT frame by frame."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from examples import sequence_data
from keras_layers import RaggedScan, Streaming, export_saved_model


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


def stream(model: keras.Model, rows: tf.RaggedTensor) -> np.ndarray:
    """What LiteRT predicts after each row's last frame."""
    step = Streaming(model)
    with tempfile.TemporaryDirectory() as folder:
        export_saved_model(step, folder, portable=True)
        flatbuffer = tf.lite.TFLiteConverter.from_saved_model(folder).convert()
    run = Interpreter(model_content=flatbuffer).get_signature_runner()

    predictions = []
    for row in rows.numpy():
        (state,) = step.initial_states(batch_size=1)
        for frame in row:
            results = run(frames=frame[None, None], state_0=np.asarray(state))
            state = results["output_1"]
        predictions.append(results["output_0"][0])
    return np.array(predictions)


def main(epochs: int = 40, with_stock: bool = True) -> dict[str, float]:
    """Test accuracies."""
    keras.utils.set_random_seed(0)
    training, test = sequence_data.load("japanese_vowels")
    model = train(RaggedScan(keras.layers.GRUCell(64), return_sequences=False), training, epochs)
    predictions = {"whole": model(test.sequences), "streamed": stream(model, test.sequences)}
    np.testing.assert_allclose(predictions["streamed"], predictions["whole"], atol=1e-4)
    if with_stock:
        stock = train(keras.layers.GRU(64), training, epochs)
        predictions["stock, whole"] = stock(test.sequences.to_tensor())
    accuracies = {
        name: float(np.mean(np.argmax(y, 1) == test.labels)) for name, y in predictions.items()
    }
    for name, accuracy in accuracies.items():
        print(f"{name}: {accuracy:.1%}")
    return accuracies


if __name__ == "__main__":
    main()
