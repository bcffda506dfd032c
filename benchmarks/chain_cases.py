"""The benchmark's cases for a chain's ops, beside pytorch-crf."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import keras_layers
import tf_ops
from benchmarks.timing import OURS, Case, Contenders, if_installed

torch, torchcrf = if_installed("torch"), if_installed("torchcrf")

# Rows, their mean length, and tags.
SIZES = [(32, 25, 9), (32, 25, 45), (32, 25, 128), (8, 25, 400), (128, 100, 17), (1, 2000, 9)]


def chains() -> Iterator[Case]:
    """The peer gets the rows padded, with a mask."""
    random = np.random.default_rng(0)
    for rows, mean_length, tags in SIZES:
        lengths = random.poisson(mean_length, rows) + 1
        padded = random.standard_normal((rows, max(lengths), tags), np.float32)
        weights = [
            random.standard_normal(shape, np.float32) for shape in [[tags, tags], [tags], [tags]]
        ]
        scores = tf.RaggedTensor.from_tensor(padded, lengths)
        given = [scores.row_splits, scores.values, *map(tf.constant, weights)]
        labels = random.integers(tags, size=padded.shape[:2])
        peers = _peers(padded, lengths, weights, labels) if torchcrf else {}
        works = {
            "log partition and gradients": _partition,
            "CRFLoss and gradients": _loss(weights, tf.RaggedTensor.from_tensor(labels, lengths)),
            "Viterbi": _viterbi,
        }
        for work, ours in works.items():
            contenders: Contenders = {OURS: functools.partial(ours, *given)}
            contenders |= {"pytorch-crf": peers[work]} if peers else {}
            yield Case(f"{work}, {rows} x {mean_length} steps, {tags} tags", contenders)


@tf.function(autograph=False)
def _partition(splits: tf.Tensor, *operands: tf.Tensor) -> list[tf.Tensor]:
    values, transitions, start, end = operands
    with tf.GradientTape() as tape:
        tape.watch(operands)
        scores = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
        total = tf.reduce_sum(tf_ops.crf_log_partition(scores, transitions, start=start, end=end))
    return [total, *tape.gradient(total, operands)]


@tf.function(autograph=False)
def _viterbi(splits: tf.Tensor, *operands: tf.Tensor) -> tf.Tensor:
    values, transitions, start, end = operands
    scores = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    return tf_ops.viterbi(scores, transitions, start=start, end=end)[0].values


def _loss(weights: list[np.ndarray], labels: tf.RaggedTensor) -> Callable[..., list[tf.Tensor]]:
    layer, loss = keras_layers.CRF(), keras_layers.CRFLoss(reduction="sum")
    layer.build((None, None, len(weights[0])))
    layer.set_weights(weights)

    @tf.function(autograph=False)
    def run(splits: tf.Tensor, values: tf.Tensor, tags: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(values)
            scores = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
            total = loss(scores.with_values(tags), layer(scores))
        return [total, *tape.gradient(total, [values, *layer.weights])]

    return lambda splits, values, *_: run(splits, values, labels.values)


def _peers(
    padded: np.ndarray, lengths: np.ndarray, weights: list[np.ndarray], labels: np.ndarray
) -> dict[str, Any]:
    crf = torchcrf.CRF(padded.shape[2])
    parameters = [crf.transitions, crf.start_transitions, crf.end_transitions]
    for parameter, value in zip(parameters, weights, strict=True):
        parameter.data = torch.tensor(value)
    scores = torch.tensor(padded.swapaxes(0, 1), requires_grad=True)
    mask = torch.arange(len(scores))[:, None] < torch.tensor(lengths)

    tags = torch.tensor(labels.T)

    def with_gradients(totals: Any) -> list[Any]:
        d_scores, *others = torch.autograd.grad(total := totals.sum(), [scores, *parameters])
        return [total, d_scores.transpose(0, 1)[mask.T], *others]

    def viterbi() -> Any:
        with torch.no_grad():
            return np.concatenate(crf.decode(scores, mask))

    return {
        "log partition and gradients": lambda: with_gradients(
            crf._compute_normalizer(scores, mask)
        ),
        "CRFLoss and gradients": lambda: with_gradients(-crf(scores, tags, mask)),
        "Viterbi": viterbi,
    }
