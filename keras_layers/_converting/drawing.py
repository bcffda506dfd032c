"""Random input for a model whose user gives no sample."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_layers._converting.signature import Signature
from keras_layers._keras.private import with_sublayers

# The rows of each batch. The last is longer than a chunk, and than a block of LiteRT's loops.
_LENGTHS = ([1], [5, 0, 8], [2, 7], [150, 33])


def drawn_batches(signature: Signature) -> Iterator[list[Any]]:
    """Each has all inputs but the states, in flattened order."""
    layers, random = with_sublayers(signature.model), np.random.default_rng(0)
    specs = list(map(signature.of_whole_rows, range(len(signature.inputs) - len(signature.states))))
    if any(spec.dtype == tf.string or spec.shape.rank is None for spec in specs):
        return
    declared = [*specs, *(getattr(signature.model, "inputs", None) or [])]
    rows = next((x.shape[0] for x in declared if x.shape[0]), None)
    vocabulary = min((x.input_dim for x in layers if type(x) is keras.layers.Embedding), default=10)
    padding = next((x.mask_value for x in layers if isinstance(x, keras.layers.Masking)), 0)

    def values(shape: list[int], dtype: tf.DType) -> np.ndarray:
        if not dtype.is_integer and not dtype.is_bool:
            return random.normal(size=shape)
        size = int(np.prod(shape))
        numbers = random.integers(2 if dtype.is_bool else vocabulary, size=size)
        # In runs, as these may be segment ids.
        return numbers[np.sort(random.integers(size, size=size))].reshape(shape)

    def draw(spec: Any, lengths: list[int]) -> Any:
        if isinstance(spec, tf.RaggedTensorSpec):
            levels = [np.array(lengths)]
            for size in spec.shape[2 : spec.ragged_rank + 1]:
                levels.append(np.resize(size or [2, 0, 3, 1], levels[-1].sum()))
            shape = [levels[-1].sum(), *spec.shape[spec.ragged_rank + 1 :]]
            return tf.RaggedTensor.from_nested_row_lengths(values(shape, spec.dtype), levels)
        if spec.shape.rank == 1 and spec.dtype.is_integer:  # These may be the lengths.
            return np.minimum(lengths, vocabulary - 1)
        x = values([len(lengths), *(size or max(lengths) for size in spec.shape[1:])], spec.dtype)
        for row, length in zip(x, lengths, strict=True) if x.ndim > 1 else ():
            row[len(row) * length // max(lengths) :] = padding
        return x

    for lengths in [*_LENGTHS, *([[4 * signature.piece_length]] if signature.piece_length else [])]:
        yield [draw(spec, list(np.resize(lengths, rows or len(lengths)))) for spec in specs]
