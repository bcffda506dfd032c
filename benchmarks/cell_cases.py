"""The benchmark's cases for fused cells, beside their matmuls, stock Keras and PyTorch."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import keras_layers
from benchmarks.model_cases import ragged_against_padded, random_rows
from benchmarks.timing import FLOOR, OURS, Case, Contenders, if_installed
from benchmarks.torch_cells import torch_layer
from examples import sequence_data

torch = if_installed("torch")

KINDS = ("GRU", "LSTM")


def batches() -> list[tuple[str, Any, int, int]]:
    """Each with its name, its rows' lengths, its features and its units."""
    random = np.random.default_rng(0)
    return [
        ("32 rows of 100 to 700", random.integers(100, 701, 32), 16, 64),
        ("64 rows, lognormal(3, 0.6)", np.ceil(random.lognormal(3, 0.6, 64)), 128, 128),
        ("256 rows, lognormal(4.4, 1)", np.ceil(random.lognormal(4.4, 1, 256)), 16, 64),
        ("32 rows of 100", [100] * 32, 256, 256),
        ("16 rows of 20 to 200", random.integers(20, 201, 16), 40, 250),
        ("128 rows of 50", [50] * 128, 32, 100),
        ("16 rows of 200", [200] * 16, 64, 72),
    ]


def cells() -> Iterator[Case]:
    """Forwards and backwards, with the sum of the outputs' squares as the loss."""
    for (name, lengths, features, units), kind in itertools.product(batches(), KINDS):
        x = random_rows(np.array(lengths, int), features)
        yield Case(f"{kind} {features} to {units}, {name}", _contenders(kind, x, units, True))


def cell_inference() -> Iterator[Case]:
    cases = [*batches()[:4], ("1 step", [1], 16, 64), ("1 step", [1], 256, 256)]
    for (name, lengths, features, units), kind in itertools.product(cases, KINDS):
        x = random_rows(np.array(lengths, int), features)
        entrants = _contenders(kind, x, units, False)
        yield Case(f"{kind} {features} to {units}, {name}", entrants, None)


def cell_epochs() -> Iterator[Case]:
    plaid = sequence_data.load("plaid")[0].sequences
    order = np.random.default_rng(0).permutation(plaid.shape[0])
    epoch = [tf.gather(plaid, rows) for rows in np.split(order, range(32, len(order), 32))]
    for kind in KINDS:
        cell = getattr(keras.layers, f"{kind}Cell")(64)
        layers = [keras_layers.RaggedScan(cell, return_sequences=False), keras.layers.Dense(1)]
        ours = keras.Sequential([keras.Input((None, plaid.shape[2]), ragged=True), *layers])
        stock = [getattr(keras.layers, kind)(64), keras.layers.Dense(1)]
        yield Case(f"{kind}(64), PLAID", ragged_against_padded(ours, stock, epoch), None)


def _built_layer(kind: str, features: int, units: int) -> keras_layers.RaggedScan:
    layer = keras_layers.RaggedScan(getattr(keras.layers, f"{kind}Cell")(units))
    layer.build((None, None, features))
    return layer


def _contenders(kind: str, x: tf.RaggedTensor, units: int, trains: bool) -> Contenders:
    """Each gives the loss if it trains, and otherwise the outputs, in a layout of its own."""
    layer = _built_layer(kind, x.shape[2], units)
    stock = getattr(keras.layers, kind)(units, return_sequences=True, zero_output_for_mask=True)
    stock.build(x.shape)
    stock.set_weights(layer.get_weights())
    lengths = x.row_lengths().numpy()
    mask = None if len(set(lengths)) == 1 else tf.sequence_mask(lengths)
    made = {
        FLOOR: _floor(sum(lengths), x.shape[2], layer.step.kernel.shape[1], units, trains),
        OURS: _in_keras(layer, trains, x),
        "TF": _in_keras(stock, trains, x.to_tensor(), mask),
    }
    if torch:
        peer, padded = torch_layer(kind, layer.get_weights()), torch.tensor(x.to_tensor().numpy())
        made["PyTorch"] = _in_torch(peer, trains, padded, None if mask is None else mask.numpy())
        packed = torch.nn.utils.rnn.pack_padded_sequence(padded, lengths, True, False)
        made["PyTorch, packed"] = _in_torch(peer, trains, packed, None)
    return made


def _floor(steps: int, features: int, columns: int, units: int, trains: bool) -> Callable[[], Any]:
    """The same arithmetic as whole matmuls: the gates, the weights' gradient and the states'."""
    inputs = features + units
    shapes = [(steps, inputs), (inputs, columns), (steps, columns), (columns, units)]

    @tf.function(autograph=False)
    def run(x: Any, weights: Any, d_gates: Any, transposed: Any) -> list[Any]:
        gradients = [tf.matmul(x, d_gates, True), d_gates @ transposed] if trains else []
        return [x @ weights, *gradients]

    arrays = [tf.random.normal(shape) for shape in shapes]
    return lambda: run(*arrays)


def _in_keras(layer: Any, trains: bool, x: Any, mask: Any = None) -> Callable[[], Any]:
    @tf.function(autograph=False)
    def run(x: Any, mask: Any) -> list[Any]:
        with tf.GradientTape() as tape:
            y = layer(x, mask=mask, training=trains)
            y = getattr(y, "values", y)
            loss = tf.reduce_sum(tf.square(y))
        return [loss, tape.gradient(loss, layer.trainable_weights)] if trains else [y]

    return lambda: run(x, mask)[0]


def _in_torch(layer: Any, trains: bool, x: Any, mask: Any) -> Callable[[], Any]:
    factors = None if mask is None else torch.tensor(mask[..., None], dtype=torch.float32)

    def run() -> Any:
        with torch.set_grad_enabled(trains):
            y = layer(x)[0]
            y = y if torch.is_tensor(y) else y.data
            if not trains:
                return y
            loss = (y if factors is None else y * factors).square().sum()
            torch.autograd.grad(loss, list(layer.parameters()))
            return loss

    return run
