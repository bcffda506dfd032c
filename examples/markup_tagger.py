"""Finds the spans of code and of emphasis in prose, with a BiLSTM-CRF and with a softmax.

The text is the language reference that Python ships for `help()`, by the Python Software
Foundation. The labels are its authors' own markup: quotes around code, and stars around emphasis.
The models get the text without those.
"""

import re
from pydoc_data.topics import topics

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_layers import CRF, CRFLoss, PerStep, RaggedLoss, RaggedScan, SpanF1, allowed_moves

NAMES = ["O", "B-code", "I-code", "B-emphasis", "I-emphasis"]
MARKUP = re.compile(r'"([^"]+)"|\*(\w[^*]*)\*|([^"*]+)')
WORDS = 1500


def tagged_tokens(paragraph: str) -> list[tuple[str, int]]:
    row = []
    for code, emphasis, plain in MARKUP.findall(paragraph):
        first = NAMES.index("B-code" if code else "B-emphasis" if emphasis else "O")
        tokens = re.findall(r"[a-z0-9]+|\S", (code or emphasis or plain).lower())
        row += [(token, first + bool(first and i)) for i, token in enumerate(tokens)]
    return row


def read_paragraphs() -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    texts = {text for topic in topics.values() for text in topic.split("\n\n")}
    prose = np.random.permutation(sorted(text for text in texts if text[:1].isalpha()))
    rows = [row for text in prose if len(row := tagged_tokens(text)) >= 10]
    tokens, tags = ([[pair[i] for pair in row] for row in rows] for i in (0, 1))
    return tf.ragged.constant(tokens), tf.ragged.constant(tags)


def build_model(has_crf: bool) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int64", ragged=True),
            layers.Embedding(WORDS, 32),
            PerStep(layers.Dropout(0.3)),
            layers.Bidirectional(RaggedScan(layers.LSTMCell(32))),
            PerStep(layers.Dense(len(NAMES), None if has_crf else "softmax")),
        ]
    )
    if has_crf:
        model.add(CRF(allowed=allowed_moves(NAMES)))
    loss = CRFLoss() if has_crf else RaggedLoss("sparse_categorical_crossentropy")
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=[SpanF1(NAMES)])
    return model


def main(epochs: int = 30, names: tuple[str, ...] = ("CRF", "softmax")) -> dict[str, float]:
    """For each model, the F1 score of spans in held-out paragraphs."""
    keras.utils.set_random_seed(0)
    tokens, tags = read_paragraphs()
    lookup = layers.StringLookup(max_tokens=WORDS)
    lookup.adapt(tokens[300:].values)
    rows = tf.data.Dataset.from_tensor_slices((lookup(tokens), tags))
    splits = [rows.skip(300).shuffle(1000), rows.take(150), rows.skip(150).take(150)]
    train, validation, test = (split.batch(32) for split in splits)

    results = {}
    for name in names:
        model = build_model(name == "CRF")
        stop = keras.callbacks.EarlyStopping("val_span_f1", patience=5, restore_best_weights=True)
        options = {"epochs": epochs, "callbacks": [stop], "shuffle": False, "verbose": 0}
        run = model.fit(train, validation_data=validation, **options)
        results[name] = model.evaluate(test, verbose=0)[1]
        print(f"{name}: span F1 {results[name]:.3f}, after {len(run.epoch)} epochs")
    return results


if __name__ == "__main__":
    main()
