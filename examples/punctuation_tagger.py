"""Restores commas and full stops with a bidirectional LSTM, on ragged batches and on padded ones.

The text is the language reference that Python ships for `help()`, by the Python Software
Foundation. A word's label is the mark that follows it there.
"""

import re
import time
from pydoc_data.topics import topics

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_layers import PerStep, RaggedLoss, RaggedMetric, RaggedScan

MARKS, IGNORED = {"": 0, ",": 1, ".": 2}, -1  # Any other mark is ignored.
CLASS_WEIGHT = [1.0, 3.0, 3.0]
WORDS = 2000


def read_paragraphs() -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    """The words of each paragraph of prose, in lower case, and their labels."""
    texts = {text for topic in topics.values() for text in topic.lower().split("\n\n")}
    prose = np.random.permutation(sorted(text for text in texts if text[:1].isalpha()))
    rows = [row for text in prose if len(row := re.findall(r"([a-z]+)(\S?)", text)) >= 10]
    words = [[word for word, _ in row] for row in rows]
    labels = [[MARKS.get(mark, IGNORED) for _, mark in row] for row in rows]
    return tf.ragged.constant(words), tf.ragged.constant(labels)


def build_model(is_ragged: bool) -> keras.Model:
    loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=IGNORED)
    metric = keras.metrics.MeanIoU(3, name="iou", ignore_class=IGNORED, sparse_y_pred=False)
    tokens = keras.Input((None,), dtype="int64", ragged=is_ragged)
    x = layers.Embedding(WORDS, 32, mask_zero=not is_ragged)(tokens)
    if is_ragged:
        x = layers.Bidirectional(RaggedScan(layers.LSTMCell(32)))(x)
        model = keras.Model(tokens, PerStep(layers.Dense(3, "softmax"))(x))
        loss, metric = RaggedLoss(loss, class_weight=CLASS_WEIGHT), RaggedMetric(metric)
    else:
        x = layers.Bidirectional(layers.LSTM(32, return_sequences=True))(x)
        model = keras.Model(tokens, layers.Dense(3, "softmax")(x))
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=[metric])
    return model


def padded(tokens: tf.RaggedTensor, labels: tf.RaggedTensor) -> tuple[tf.Tensor, ...]:
    """For the stock model, which needs the class weights as a weight for each step."""
    labels = labels.to_tensor(IGNORED)
    return tokens.to_tensor(), labels, tf.gather(CLASS_WEIGHT, tf.maximum(labels, 0))


def main(epochs: int = 30, names: tuple[str, ...] = ("ragged", "stock")) -> dict[str, float]:
    """For each model, the three classes' mean intersection over union on held-out paragraphs."""
    keras.utils.set_random_seed(0)
    words, labels = read_paragraphs()
    lookup = layers.StringLookup(max_tokens=WORDS, mask_token="")
    lookup.adapt(words[300:].values)
    rows = tf.data.Dataset.from_tensor_slices((lookup(words), labels))
    splits = [rows.skip(300).shuffle(1000), rows.take(150), rows.skip(150).take(150)]

    results = {}
    for name in names:
        batches = [split.batch(32) for split in splits]
        train, validation, test = batches if name == "ragged" else (b.map(padded) for b in batches)
        model, start = build_model(name == "ragged"), time.perf_counter()
        stop = keras.callbacks.EarlyStopping("val_iou", patience=3, restore_best_weights=True)
        run = model.fit(
            train,
            validation_data=validation,
            epochs=epochs,
            callbacks=[stop],
            shuffle=False,
            verbose=0,
        )
        seconds = time.perf_counter() - start
        results[name] = model.evaluate(test, verbose=0)[1]
        print(f"{name}: mean IoU {results[name]:.3f}, {len(run.epoch)} epochs in {seconds:.0f} s")
    return results


if __name__ == "__main__":
    main()
