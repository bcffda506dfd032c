"""The benchmark's cases for whole mixers: beside their projections, and in portable form."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import keras_layers as kl
import tf_ops
from benchmarks.model_cases import random_rows
from benchmarks.timing import FLOOR, OURS, Case
from keras_layers._sequences.values import flat_values

FEATURES = 256
LAYERS: dict[str, Callable[[], Any]] = {
    "Mamba": kl.Mamba,
    "Mamba2": kl.Mamba2,
    "GatedDeltaNet(4, 64)": functools.partial(kl.GatedDeltaNet, 4, 64),
    "GatedDeltaNet(4, 128)": functools.partial(kl.GatedDeltaNet, 4, 128),
}


def mixer_training() -> Iterator[Case]:
    """The floor is the projections' matmuls, with their gradients."""
    for name, layer, x in _layers_on_batches(list(LAYERS)):
        yield Case(name, {OURS: _training(layer, x), FLOOR: _projections(layer, x)})


def portable_mixers() -> Iterator[Case]:
    """Forwards. The floor is the native layer."""
    for name, layer, x in _layers_on_batches(list(LAYERS)[1:]):
        forms: dict[str, Any] = {OURS: tf_ops.portable, FLOOR: contextlib.nullcontext}
        yield Case(name, {side: _inference(layer, x, form) for side, form in forms.items()})


def _layers_on_batches(names: list[str]) -> Iterator[tuple[str, Any, Any]]:
    random = np.random.default_rng(0)
    batches = {
        "4 x 1024 steps": tf.random.normal([4, 1024, FEATURES]),
        "1 x 1000 steps": tf.random.normal([1, 1000, FEATURES]),
        "16 rows of 20 to 500": random_rows(random.integers(20, 501, 16), FEATURES),
        "256 rows of 1 to 30": random_rows(random.integers(1, 31, 256), FEATURES),
    }
    for name, (batch, x) in itertools.product(names, batches.items()):
        layer = LAYERS[name]()
        layer.build(x.shape)
        yield f"{name}, {batch}", layer, x


def _training(layer: Any, x: Any) -> Callable[[], Any]:
    @tf.function(autograph=False)
    def run(x: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(flat_values(x))
            y = flat_values(layer(x))
        return tape.gradient(y, [flat_values(x), *layer.trainable_weights], y)

    return functools.partial(run, x)


def _projections(layer: Any, x: Any) -> Callable[[], Any]:
    kernels = [w for w in layer.weights if w.name.endswith("kernel") and w.name != "conv_kernel"]
    steps = flat_values(x).shape.num_elements() // FEATURES
    inputs = [tf.random.normal([steps, kernel.shape[0]]) for kernel in kernels]

    @tf.function(autograph=False)
    def run(inputs: list[tf.Tensor]) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = list(map(tf.matmul, inputs, kernels))
        return tape.gradient(y, [*inputs, *kernels], y)

    return functools.partial(run, inputs)


def _inference(layer: Any, x: Any, form: Callable[[], Any]) -> Callable[[], Any]:
    @tf.function(autograph=False)
    def run(x: Any) -> Any:
        with form():
            return flat_values(layer(x))

    return functools.partial(run, x)
