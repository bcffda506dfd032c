"""Tags each character of ragged strings with whether it stands inside quotation marks."""

import keras
import numpy as np
import tensorflow as tf

from keras_layers import PerStep, RaggedLoss, RaggedMetric, RaggedScan

ALPHABET = '"abc '


def make_examples(count: int) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    tokens = [np.random.randint(len(ALPHABET), size=n) for n in np.random.randint(1, 30, count)]
    tags = [np.cumsum(row == ALPHABET.index('"')) % 2 for row in tokens]
    return tf.ragged.constant(tokens, tf.int32), tf.ragged.constant(tags, tf.int32)


def main(epochs: int = 15) -> float:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int32", ragged=True),
            PerStep(keras.layers.Embedding(len(ALPHABET), 8)),
            RaggedScan(keras.layers.GRUCell(16)),
            PerStep(keras.layers.Dense(2, "softmax")),
        ]
    )
    loss = RaggedLoss("sparse_categorical_crossentropy")
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=[RaggedMetric("accuracy")])
    model.fit(*make_examples(1024), epochs=epochs, verbose=2)
    accuracy: float = model.evaluate(*make_examples(256), verbose=0)[1]
    print(f"Accuracy over the characters of new strings: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
