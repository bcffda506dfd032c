"""The benchmark's cases for Keras's JAX backend, beside its stock LSTM and our TensorFlow time.

Keras has one backend for a process, so each gets a process of its own.
"""

import functools
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import OURS, Case

STOCK = "stock LSTM"


class Problem(NamedTuple):
    layer: str
    lengths: tuple[int, ...]
    features: int
    units: int
    is_packed: bool = False


def on_jax() -> Iterator[Case]:
    """A training step on a masked batch."""
    from benchmarks.cell_cases import batches  # Not in the processes, as it imports Keras.

    of_lstm = batches()[:4]
    of_mamba = [(name, lengths, 128, 128) for name, lengths, *_ in of_lstm if len(lengths) < 256]
    with _process("jax") as jax, _process("tensorflow") as tensorflow:
        for layer, cases in {"LSTM": of_lstm, "Mamba2": of_mamba}.items():
            for name, lengths, features, units in cases:
                problem = Problem(layer, tuple(map(int, lengths)), features, units)
                contenders = {
                    OURS: _in(jax, problem),
                    f"{OURS}, packed": _in(jax, problem._replace(is_packed=True)),
                    f"JAX, {STOCK}": _in(jax, problem._replace(layer=STOCK)),
                    f"{OURS} on TensorFlow": _in(tensorflow, problem),
                }
                tolerance = 2e-3 if layer == "LSTM" else None
                yield Case(
                    f"{layer} {features} to {units}, {name}", contenders, tolerance, rounds=15
                )


def _process(backend: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _choose, (backend,))


def _choose(backend: str) -> None:
    os.environ["KERAS_BACKEND"] = backend


def _in(process: ProcessPoolExecutor, problem: Problem) -> Callable[[], float]:
    def run() -> float:
        return process.submit(_loss_of_a_step, problem).result()

    return run


def _loss_of_a_step(problem: Problem) -> float:
    return float(_step(problem)())


@functools.lru_cache(maxsize=3)
def _step(problem: Problem) -> Callable[[], Any]:
    import keras

    import keras_layers

    layers, (kind, lengths, features, units, is_packed) = keras.layers, problem
    layer = {
        "LSTM": keras_layers.RaggedScan(layers.LSTMCell(units), zero_output_for_mask=True),
        "Mamba2": keras_layers.Mamba2(64),
        STOCK: layers.LSTM(units, return_sequences=True, zero_output_for_mask=True),
    }[kind]
    random = np.random.default_rng(0)
    is_real = np.arange(max(lengths)) < np.array(lengths)[:, None]
    x = random.standard_normal((*is_real.shape, features), "float32") * is_real[..., None]
    data = [x[is_real][None], is_real.nonzero()[0][None]] if is_packed else [x]

    steps, ids = keras.Input((None, features)), keras.Input((None,), dtype="int32")
    y = layer(steps, segment_ids=ids) if is_packed else layer(layers.Masking()(steps))
    energies = keras.ops.sum(y * y, (1, 2))[:, None]
    model = keras.Model([steps, ids] if is_packed else [steps], energies)
    model.set_weights([random.normal(0, 0.05, weight.shape) for weight in model.weights])
    model.compile(keras.optimizers.SGD(0.0), keras.losses.MeanAbsoluteError("sum"))
    inputs = list(map(keras.ops.convert_to_tensor, data))
    step = functools.partial(model.train_on_batch, inputs, keras.ops.zeros((len(inputs[0]), 1)))
    step()  # Compiles.
    return step
