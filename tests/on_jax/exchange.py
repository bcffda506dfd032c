"""Models that one backend saves with their results, for the other to load and repeat.

python -m tests.on_jax.exchange {save,repeat} FOLDER CASE...
"""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np

import keras_layers as kl
from tests.layers.catalogue import BLOCKS, FEATURES, POOLS, MaskNaN, apply_all
from tests.on_jax.support import DENSE_BLOCKS, IDS, IS_REAL, assert_close, drawn, steps

CLASSES = 3


def model_of(case):
    """A case is a form and a block of the catalogue."""
    form, name = case.split("-")
    inputs = [keras.Input((None, FEATURES)), keras.Input((None,), dtype="int32")]
    options = {"segment_ids": inputs[1]} if "packed" in form else {}
    x = MaskNaN()(inputs[0]) if "masked" in form else inputs[0]
    x = apply_all(BLOCKS[name].make(), x, **options)
    pool = list(POOLS.values())[DENSE_BLOCKS.index(name) % len(POOLS)]()
    outputs = [kl.PerStep(keras.layers.Dense(CLASSES), name="tags")(x), pool(x, **options)]
    model = keras.Model(inputs[: 1 + len(options)], outputs)
    loss = kl.RaggedLoss(keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.compile(keras.optimizers.SGD(1.0), [loss, "mse"], metrics=[[kl.RaggedMetric("mae")], []])
    return model


def results_of(model, case):
    """What it predicts, and its logs and weights after a step of training."""
    x = [steps(IS_REAL | ("masked" not in case)), IDS][: len(model.inputs)]
    labels = np.random.default_rng(1).integers(CLASSES, size=(*IS_REAL.shape, 1))
    y = [labels, drawn(len(IS_REAL), model.outputs[1].shape[1])]
    # Each backend in its quicker way.
    model.run_eagerly = keras.backend.backend() == "tensorflow"
    model.jit_compile = not model.run_eagerly
    predictions = model.predict_on_batch(x)
    return predictions, model.train_on_batch(x, y, return_dict=True), model.get_weights()


def save(folder, case):
    model = model_of(case)
    model.save(folder / f"{case}.keras")
    (folder / f"{case}.pickle").write_bytes(pickle.dumps(results_of(model, case)))


def repeat(folder, case):
    model = keras.saving.load_model(folder / f"{case}.keras")
    expected = pickle.loads((folder / f"{case}.pickle").read_bytes())
    assert_close(results_of(model, case), expected, 1e-4)


if __name__ == "__main__":
    action, folder, *cases = sys.argv[1:]
    for case in cases:
        print(case, flush=True)
        {"save": save, "repeat": repeat}[action](Path(folder), case)
