"""Reads lines of handwritten digits with CTC, and then finds where each digit stands.

The digits and their labels are those of Alpaydin and Kaynak (1998), as scikit-learn ships them. The
lines are made here, by putting digits side by side with random gaps. A step is a column of pixels.
Training is not told where any digit is.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_digits

import tf_ops
from keras_layers import CTCDecode, CTCLoss, PerStep, RaggedScan

SIZE, BLANK = 8, 10


class Lines(NamedTuple):
    columns: tf.RaggedTensor  # (lines, None, SIZE)
    labels: tf.RaggedTensor  # (lines, None)
    owners: tf.RaggedTensor  # Each column's digit, or that of the last one before its gap.


def make_lines(images: np.ndarray, digits: np.ndarray, count: int) -> Lines:
    lengths = np.random.randint(1, 8, count)
    chosen = np.random.randint(len(images), size=lengths.sum())
    widths = SIZE + np.random.randint(4, size=len(chosen))
    parts = zip(images[chosen], widths, strict=True)
    columns = np.concatenate([np.pad(image.T, [(0, n - SIZE), (0, 0)]) for image, n in parts])
    steps = np.add.reduceat(widths, lengths.cumsum() - lengths)
    return Lines(
        tf.RaggedTensor.from_row_lengths(np.float32(columns / 16), steps),
        tf.RaggedTensor.from_row_lengths(digits[chosen], lengths),
        tf.RaggedTensor.from_row_lengths(digits[chosen].repeat(widths), steps),
    )


def main(epochs: int = 12) -> dict[str, float]:
    keras.utils.set_random_seed(0)
    data = load_digits()
    train = make_lines(data.images[:1400], data.target[:1400], 2000)
    test = make_lines(data.images[1400:], data.target[1400:], 300)

    columns = keras.Input((None, SIZE), ragged=True)
    x = layers.Bidirectional(RaggedScan(layers.GRUCell(48)))(columns)
    logits = PerStep(layers.Dense(BLANK + 1))(x)
    model = keras.Model(columns, CTCDecode(BLANK)(logits))
    model.compile(keras.optimizers.Adam(0.01), CTCLoss(BLANK))
    model.fit(train.columns, train.labels, epochs=epochs, verbose=2)

    read = tf.cast(model.predict(test.columns, verbose=0), tf.int64)
    edits = tf.edit_distance(read.to_sparse(), test.labels.to_sparse(), normalize=False)
    paths = tf_ops.ctc_align(test.labels, keras.Model(columns, logits)(test.columns), blank=BLANK)
    marks, owners = paths.values.numpy(), test.owners.values.numpy()
    results = {
        "digit errors": float(np.sum(edits) / len(test.labels.values)),
        "marks on their own digit": float(np.mean((marks == owners)[marks != BLANK])),
    }
    for pixels in test.columns[0].numpy().T:
        print("".join(" .+#"[int(3 * pixel + 0.5)] for pixel in pixels))
    print("".join("-" if mark == BLANK else str(mark) for mark in paths[0].numpy()))
    for name, share in results.items():
        print(f"{name}: {share:.1%}")
    return results


if __name__ == "__main__":
    main()
