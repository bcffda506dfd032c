"""The labels and weights of the objectives that score whole rows."""

from typing import Any

from keras import ops

from _keras_scan.dtypes import is_float
from keras_layers._backend import backend
from keras_layers._objectives import on_backend
from keras_layers._objectives.steps import is_per_row
from keras_layers._sequences.batch import starting_with
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import Tensor, Values, cast, dtype_of, keep_where, map_values

UNKNOWN = -1


def as_labels(y_true: Any, what: str) -> Values:
    """Without any last axis of size 1."""
    labels = backend.with_ragged_rank(backend.as_tensor(y_true), 1)
    if len(labels.shape) == 3 and labels.shape[2] in (1, None):
        return map_values(lambda x: backend.squeeze(x, [-1]), labels)
    if len(labels.shape) != 2:
        raise ValueError(
            f"The targets must be the numbers of {what}, with shape (batch, length), and not "
            f"one-hot. Received: shape {labels.shape}"
        )
    return labels


def as_integers(labels: Tensor) -> Tensor:
    whole = cast(labels, backend.INDEX)
    if not is_float(dtype_of(labels)):
        return whole
    is_whole = ops.equal(cast(whole, dtype_of(labels)), labels)
    return backend.require_of_all(whole, is_whole, "Labels must be whole numbers.", labels)


def tags_of_steps(labels: Values, steps: PackedBatch, count: int, name: str) -> Tensor:
    """One for each of the packed steps, below `count` or else UNKNOWN."""
    tags = keep_where(steps.is_in_a_row, on_backend.of_real_steps(labels, steps))
    rule = f"{name} must be tags, in [0, {count}), or -1 if unknown."
    with backend.on_host():  # Where they are already, unless a mask has chosen them.
        tags = as_integers(tags)
        return backend.require_of_all(tags, (tags >= UNKNOWN) & (tags < count), rule, tags)


def weights_of_rows(sample_weight: Any, rows: Any, dtype: str) -> Tensor:
    rule = "`sample_weight` must have one entry for each row."
    weights = backend.as_tensor(sample_weight)
    if not is_per_row(weights):
        raise ValueError(f"{rule} Received: shape {weights.shape}")
    if len(weights.shape) == 0:
        return ops.full((rows,), cast(weights, dtype), dtype)
    return starting_with(ops.reshape(cast(weights, dtype), [-1]), (rows,), rule)
