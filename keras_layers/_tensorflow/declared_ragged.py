"""What Keras leaves unchecked in a model whose `keras.Input` is ragged."""

import warnings
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.private import (
    get_keras_mask,
    graph_calls,
    is_building,
    is_tracing_the_exported_model,
    maker_of,
    upstream,
)
from keras_layers._keras.shapes import covers
from tf_ops._tensorflow.assertions import require
from tf_ops._tensorflow.graphs import on_host
from tf_ops._tensorflow.private import is_saving

_RULE = (
    "The model's input is declared ragged, so the padding of a dense batch with no mask would "
    "count as steps. Pass `tf.RaggedTensor.from_tensor(x, lengths)`, or leave `lengths` out if no "
    "row is padded."
)


def has_rows(x: keras.KerasTensor) -> bool:
    """Whether it may be ragged. Stock layers drop the flag."""
    return bool(x.ragged or x.shape[1:2] == (None,))


def refuse_unmasked_padding(given_and_returned: Any) -> None:
    """For a layer's call. The layer itself may be what makes the mask."""
    leaves = [x for x in keras.tree.flatten(given_and_returned) if tf.is_tensor(x)]
    if not leaves or not isinstance(leaves[0], tf.Tensor) or any(map(_is_masked, leaves)):
        return
    batch = _dense_value_of_a_ragged_input()
    if batch is None or batch.shape[0] in (0, 1) or is_building():
        return
    if is_tracing_the_exported_model():
        raise ValueError(
            "`model.export` would give this ragged model a dense signature, in which padding "
            "counts as steps. Use `keras_layers.export_saved_model`."
        )
    if batch.shape[0] is not None and not is_saving():  # Keras saves a dense default signature.
        raise ValueError(f"{_RULE} Received: shape {tuple(batch.shape)}")
    shape = tf.shape(batch)
    with on_host():
        require(shape, shape[0] <= 1, _RULE, "shape", shape)


def warn_if_fit_cannot_split(x: keras.KerasTensor) -> None:
    """`fit` would fail in TensorFlow's words, before it reaches any layer. A loop would work."""
    strategy = tf.distribute.get_strategy()
    is_mirrored = isinstance(strategy, tf.distribute.MirroredStrategy)
    splits_batches = is_mirrored and strategy.num_replicas_in_sync > 1
    if splits_batches and any(map(_is_ragged_input, upstream(x))):
        warnings.warn(
            "Under MirroredStrategy, Keras's `fit` and `evaluate` fail on ragged batches, for want "
            "of their `device`. Pass padded values and lengths to a model that starts with "
            "`ToRagged`, or write a `strategy.run` loop.",
            stacklevel=1,
        )


def _dense_value_of_a_ragged_input() -> tf.Tensor | None:
    """One from which the current call's steps come."""
    for arguments, values in graph_calls():
        if any(_is_masked(values[id(x)]) for x in arguments):
            return None
        sources = [x for argument in arguments for x in upstream(argument, has_rows)]
        if not sources:
            return None
        for x in sources:
            if _is_ragged_input(x) and isinstance(values.get(id(x)), tf.Tensor):
                return values[id(x)]
    return None


def _is_ragged_input(x: keras.KerasTensor) -> bool:
    return bool(x.ragged) and isinstance(maker_of(x), keras.layers.InputLayer)


def _is_masked(x: Any) -> bool:
    return covers(get_keras_mask(x), 1)
