"""The calls that a file is checked and calibrated with."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_layers._converting.signature import Arrays, Runner, Signature, new_name
from keras_layers._streaming.streaming import Streaming
from tf_ops._tensorflow.ragged import with_ragged_rank

_PIECE_LENGTHS = (1, 3, 1, 12, 1, 40)


class Call(NamedTuple):
    inputs: Arrays
    outputs: Arrays


class Trial(NamedTuple):
    """One batch. A step gets it in pieces, and any other model in one."""

    pieces: list[Arrays]
    states: Arrays

    def run(self, runner: Runner) -> list[Call]:
        """Each piece gets the runner's own last states, so that any drift adds up."""
        calls, states = [], self.states
        for piece in self.pieces:
            calls.append(Call(piece | states, runner(piece | states)))
            states = {name: calls[-1].outputs[new_name(name)] for name in states}
        return calls


def trials_of(signature: Signature, sample: Any) -> list[Trial]:
    """`sample` is one batch, or a dataset of them as `predict` takes it."""
    batches = [sample]
    if isinstance(sample, tf.data.Dataset):
        batches = [keras.utils.unpack_x_y_sample_weight(batch)[0] for batch in sample]
    make = _streams if isinstance(signature.model, Streaming) else _whole
    return [trial for batch in batches for trial in make(signature, _leaves(signature, batch))]


def _leaves(signature: Signature, batch: Any) -> list[Any]:
    counts = len(signature.inputs), len(signature.inputs) - len(signature.states)
    leaves: list[Any] = tf.nest.flatten(batch)
    if isinstance(batch, dict) and not isinstance(signature.nest, dict):
        names = [x.name for x in getattr(signature.model, "inputs", [])]
        leaves = [batch[name] for name in names if name in batch]
    if len(leaves) not in counts:
        raise ValueError(
            "`sample` must have one array or ragged tensor for each of the model's inputs, or be a "
            f"tf.data.Dataset of such batches. Received: {len(leaves)}, for {counts[1]} inputs"
        )
    return leaves


def _whole(signature: Signature, leaves: list[Any]) -> Iterator[Trial]:
    arrays: Arrays = {}
    for leaf, (values, *splits) in zip(leaves, signature.groups, strict=True):
        parts = [leaf]
        if isinstance(leaf, tf.RaggedTensor) != bool(splits):
            kinds = ["ragged", "dense"][:: 1 if splits else -1]
            raise ValueError(f"`sample` must be {kinds[0]} for `{values.name}`, but is {kinds[1]}.")
        if splits:
            leaf = with_ragged_rank(leaf, len(splits))
            parts = [leaf.flat_values, *leaf.nested_row_splits]
        for part, spec in zip(parts, [values, *splits], strict=True):
            arrays[spec.name] = _as_array(part, spec)
    yield Trial([arrays], {})


def _streams(signature: Signature, leaves: list[Any]) -> Iterator[Trial]:
    """A step takes dense pieces, so each ragged row is a stream of its own."""
    if any(isinstance(leaf, tf.RaggedTensor) for leaf in leaves):
        for row in zip(*leaves, strict=True):
            yield from _streams(signature, [with_ragged_rank(x, 0)[None] for x in row])
        return
    arrays, lengths = {}, []  # Those of the pieces that the file takes.
    for leaf, spec, declared in zip(leaves, signature.specs, signature.model.inputs, strict=False):
        if declared.shape[1:2] == (None,):
            lengths.append((spec.name, spec.shape[1]))
            spec = tf.TensorSpec([spec.shape[0], None, *spec.shape[2:]], spec.dtype, spec.name)
        arrays[spec.name] = _as_array(leaf, spec)
    name, fixed = lengths[0]
    rows, steps = arrays[name].shape[:2]
    states = {key: arrays.pop(key, fresh) for key, fresh in signature.initial_states(rows).items()}
    starts = itertools.accumulate(itertools.cycle([fixed] if fixed else _PIECE_LENGTHS), initial=0)
    cuts = itertools.takewhile(
        lambda cut: cut[1] <= steps if fixed else cut[0] < steps, itertools.pairwise(starts)
    )
    pieces = [arrays | {key: arrays[key][:, slice(*cut)] for key, _ in lengths} for cut in cuts]
    yield Trial(pieces, states)


def _as_array(x: Any, spec: tf.TensorSpec) -> np.ndarray:
    array = np.asarray(x).astype(spec.dtype.as_numpy_dtype)
    if not spec.shape.is_compatible_with(array.shape):
        raise ValueError(
            f"`sample` must have the shape {spec.shape} for `{spec.name}`. Received: {array.shape}"
        )
    return array
