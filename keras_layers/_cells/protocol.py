"""What a Keras RNN cell tells about itself: its states, its output and its dropout masks."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf


def is_cell(step: Any) -> bool:
    return (
        isinstance(step, keras.layers.Layer)
        and hasattr(step, "state_size")
        and not isinstance(step, keras.layers.RNN)
    )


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


class CellDropout:
    """The dropout masks of a cell, or of a stack of cells.

    Keras's cells cache one mask for the whole batch. Drawn once and passed in the carry instead, a
    row's mask follows it as the batch shrinks.
    """

    _CACHES = ("_dropout_mask", "_recurrent_dropout_mask")

    def __init__(self, cell: keras.layers.Layer) -> None:
        self._cell = cell
        self._parts = list(map(CellDropout, getattr(cell, "cells", ())))
        self._drops = hasattr(cell, "get_dropout_mask")

    def draw(self, state: Any, step_shape: Any) -> list[Any]:
        """A nest of masks with one entry for each row of `state`."""
        masks: list[Any] = []
        for i, part in enumerate(self._parts):
            masks.append(part.draw(state[i], step_shape))
            step_shape = output_shape(part._cell)
        if self._drops:
            first = keras.tree.flatten(state)[0]
            inputs = tf.ones([tf.shape(first)[0], *step_shape], self._cell.compute_dtype)
            with self._caching([None, None]):
                drawn = (
                    self._cell.get_dropout_mask(inputs),
                    self._cell.get_recurrent_dropout_mask(first),
                )
            masks = [[] if mask is None else mask for mask in drawn]
        return masks

    @contextlib.contextmanager
    def using(self, masks: list[Any]) -> Iterator[None]:
        """Has the cells use masks from `draw`. Given none, they draw none of their own."""
        with contextlib.ExitStack() as stack:
            for i, part in enumerate(self._parts):
                stack.enter_context(part.using(masks[i] if masks else []))
            if self._drops:
                given = [mask if keras.tree.flatten(mask) else None for mask in masks]
                stack.enter_context(self._caching(given or [1.0, 1.0]))
            yield

    @contextlib.contextmanager
    def _caching(self, masks: list[Any]) -> Iterator[None]:
        try:
            for cache, mask in zip(self._CACHES, masks, strict=True):
                setattr(self._cell, cache, mask)
            yield
        finally:
            self._cell.reset_dropout_mask()
            self._cell.reset_recurrent_dropout_mask()
