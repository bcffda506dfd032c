"""Runs a Keras RNN cell over the real steps of a batch."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

import tf_ops
from keras_layers._sequences import take_or_fill, to_ragged
from tf_ops import _ragged
from tf_ops._arguments import Values


def is_cell(step: Any) -> bool:
    return isinstance(step, keras.layers.Layer) and hasattr(step, "state_size")


def zero_state(cell: keras.layers.Layer, batch: Any) -> list[Any]:
    if hasattr(cell, "get_initial_state"):
        state = cell.get_initial_state(batch_size=batch)
    else:
        sizes = cell.state_size if keras.tree.is_nested(cell.state_size) else [cell.state_size]
        state = [tf.zeros([batch, size], cell.compute_dtype) for size in sizes]
    return list(state) if keras.tree.is_nested(state) else [state]


def output_shape(cell: keras.layers.Layer) -> tuple[int, ...]:
    size = getattr(cell, "output_size", None) or keras.tree.flatten(cell.state_size)[0]
    return tuple(keras.tree.flatten(size))


def state_specs(cell: keras.layers.Layer, batch: int | None, dtype: str) -> list[Any]:
    specs: list[Any] = keras.tree.map_structure(
        lambda zeros: keras.KerasTensor((batch, *zeros.shape[1:]), dtype), zero_state(cell, 1)
    )
    return specs


def run(
    cell: keras.layers.Layer,
    x: Values,
    mask: tf.Tensor | None,
    initial_state: Any,
    reverse: bool,
    training: bool | None,
) -> tuple[Values, list[Any]]:
    """The outputs, aligned with `x`, and the final states."""
    if isinstance(x, tf.RaggedTensor):
        if mask is not None:
            raise ValueError("A cell takes ragged input or a mask. Received: both")
        return _run_ragged(cell, _ragged.with_ragged_rank(x, 1), initial_state, reverse, training)
    mask = tf.ones(tf.shape(x)[:2], tf.bool) if mask is None else mask
    ys, states = _run_ragged(cell, to_ragged(x, mask), initial_state, reverse, training)
    # A masked step repeats the output of the last real one.
    seen = tf.cast(tf_ops.cumsum(mask, 1, reverse=reverse), tf.int64)
    splits = ys.row_splits[:, tf.newaxis]
    outputs = take_or_fill(ys.values, splits[1:] - seen if reverse else splits[:-1] + seen - 1, seen > 0)
    outputs.set_shape(x.shape[:2] + ys.shape[2:])
    return outputs, states


def _run_ragged(
    cell: keras.layers.Layer, x: tf.RaggedTensor, initial_state: Any, reverse: bool, training: bool | None
) -> tuple[tf.RaggedTensor, list[Any]]:
    rows = tf.size(x.row_splits) - 1
    state = zero_state(cell, rows)
    if initial_state is not None:
        given, wanted = keras.tree.flatten(initial_state), keras.tree.flatten(state)
        shapes = [[tuple(leaf.shape[1:]) for leaf in leaves] for leaves in (given, wanted)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"`initial_state` must hold, for each row, the cell's states of shapes {shapes[1]}. "
                f"Received: {shapes[0]}"
            )
        given = [tf.cast(leaf, like.dtype) for leaf, like in zip(given, wanted, strict=True)]
        state = keras.tree.pack_sequence_as(state, given)
    droppers = list(_dropout_masks(cell, state, x.shape[2:], rows)) if training else []

    def step(carry: Any, inputs: tf.Tensor) -> tuple[Any, tf.Tensor]:
        state, masks = carry
        with _using_masks(droppers, masks):
            output, new_state = cell(inputs, state, training=training)
        return (keras.tree.pack_sequence_as(state, keras.tree.flatten(new_state)), masks), output

    (state, _), ys = tf_ops.ragged_scan(step, (state, [mask for *_, mask in droppers]), x, reverse)
    return ys, state


# Keras's cells cache one dropout mask for the whole batch, in these attributes. Drawn once and
# passed in the carry, a row's mask follows it as the batch shrinks.
_INPUT_MASK, _STATE_MASK = "_dropout_mask", "_recurrent_dropout_mask"


def _dropout_masks(cell: Any, state: Any, step_shape: Any, rows: tf.Tensor) -> Iterator[tuple[Any, str, Any]]:
    """Yields (cell, attribute, mask) for each mask that a cell or a stack of cells uses."""
    if isinstance(cell, keras.layers.StackedRNNCells):
        for inner, inner_state in zip(cell.cells, state, strict=True):
            yield from _dropout_masks(inner, inner_state, step_shape, rows)
            step_shape = output_shape(inner)
    elif hasattr(cell, "get_dropout_mask"):
        masks = {
            _INPUT_MASK: cell.get_dropout_mask(tf.ones([rows, *step_shape], cell.compute_dtype)),
            _STATE_MASK: cell.get_recurrent_dropout_mask(keras.tree.flatten(state)[0]),
        }
        cell.reset_dropout_mask()
        cell.reset_recurrent_dropout_mask()
        yield from ((cell, name, mask) for name, mask in masks.items() if mask is not None)


@contextlib.contextmanager
def _using_masks(droppers: list[tuple[Any, str, Any]], masks: list[Any]) -> Iterator[None]:
    try:
        for (cell, name, _), mask in zip(droppers, masks, strict=True):
            setattr(cell, name, mask)
        yield
    finally:
        for cell, name, _ in droppers:
            setattr(cell, name, None)
