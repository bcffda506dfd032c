"""The benchmark's cases for whole training steps."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import keras_layers
from benchmarks.timing import OURS, Case, Contenders
from examples import image_channels, sequence_data, uneven_groups

RANDOM = np.random.default_rng(0)


def fit_steps(model: keras.Model, batches: list[tuple[Any, Any]]) -> Callable[[], None]:
    """Runs the step that `fit` runs, once for each batch."""
    if not model.compiled:
        model.compile("adam", "mse")
    model.make_train_function()
    spec = tf.nest.map_structure(_without_lengths, batches[0])
    dataset = tf.data.Dataset.from_generator(lambda: batches, output_signature=spec).cache()
    iterator = iter(dataset.repeat())

    def run() -> None:
        for _ in batches:
            model.train_function(iterator)

    return run


def _without_lengths(x: Any) -> tf.TypeSpec:
    if isinstance(x, tf.RaggedTensor):
        return tf.RaggedTensorSpec([None, None, *x.shape[2:]], ragged_rank=1)
    return tf.TensorSpec([None, None, x.shape[2]] if len(x.shape) == 3 else [None, *x.shape[1:]])


def random_rows(lengths: Any, channels: int) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_lengths(
        RANDOM.standard_normal((sum(lengths), channels), "float32"), lengths
    )


def ragged_against_padded(
    ours: keras.Model, stock: list[keras.layers.Layer], xs: list[tf.RaggedTensor]
) -> Contenders:
    padded = keras.Sequential([keras.Input((None, xs[0].shape[2])), keras.layers.Masking(), *stock])
    batches = [(x, tf.zeros([x.shape[0], 1])) for x in xs]
    return {
        OURS: fit_steps(ours, batches),
        "TF": fit_steps(padded, [(x.to_tensor(), y) for x, y in batches]),
    }


def training() -> Iterator[Case]:
    dense = keras.layers.Dense
    groups = random_rows(np.ceil(RANDOM.lognormal(2, 1, 4096)).astype(int), 11)
    pooled = [
        dense(7, "tanh", use_bias=False),
        dense(1, use_bias=False),
        keras.layers.Lambda(lambda x: tf.reduce_sum(x, 1), (1,), mask=lambda *_: None),
    ]
    yield Case(
        "4,096 uneven groups",
        ragged_against_padded(uneven_groups.build_model(), pooled, [groups]),
        None,
    )

    images = [(tf.random.normal([32, *image_channels.IMAGE_SHAPE]), tf.zeros([32, 1]))]
    gather = keras.layers.Lambda(
        lambda x: tf.gather(x, np.flatnonzero(image_channels.KEPT), axis=-1)
    )
    selectors = {OURS: keras_layers.ChannelMask(image_channels.KEPT), "TF": gather}
    steps = {
        name: fit_steps(image_channels.build_model(layer), images)
        for name, layer in selectors.items()
    }
    yield Case("5 of 8 image channels", dict(steps), None)

    plaid = sequence_data.load("plaid")[0].sequences
    order = RANDOM.permutation(plaid.shape[0])
    batches = {
        "4 PLAID batches of 32": [tf.gather(plaid, rows) for rows in order[:128].reshape(4, 32)],
        "256 lognormal rows": [random_rows(np.ceil(RANDOM.lognormal(4.4, 1, 256)).astype(int), 16)],
    }
    for name, xs in batches.items():
        start = keras.Input((None, xs[0].shape[2]), ragged=True)
        ours = keras.Sequential([start, keras_layers.MinGRU(64), dense(1)])
        entrants = ragged_against_padded(ours, [keras.layers.GRU(64), dense(1)], xs)
        yield Case(f"MinGRU(64) against GRU(64), {name}", entrants, None)
