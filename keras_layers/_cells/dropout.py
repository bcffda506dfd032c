"""Dropout in cells, with one mask for each row."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_layers._cells.protocol import zero_state
from keras_layers._keras.private import DROPOUT_CACHES, taking_losses, with_sublayers
from keras_layers._sequences.values import Tensor


class CellDropout:
    """The dropout masks of a cell, and of every cell inside it.

    Keras's cells cache one mask for the whole batch. Drawn once and passed in the carry instead, a
    row's mask follows it as the batch shrinks.
    """

    def __init__(self, cell: keras.layers.Layer) -> None:
        self._cell = cell
        self._parts = list(filter(_drops_out, with_sublayers(cell)))

    def build(self, x: Tensor) -> None:
        """By a call of the cell that leaves no trace. `x` holds its steps."""
        with self.using([]), taking_losses(self._cell):
            step = ops.zeros((1, *x.shape[1:]), x.dtype)
            self._cell(step, zero_state(self._cell, 1), training=False)

    def draw(self, x: Tensor, rows: Any) -> list[Any]:
        """For each part, a nest of masks with one entry per row. `x` holds their steps."""
        if not all(part.built for part in self._parts):  # Only a call can tell their sizes.
            self.build(x)
        return [draw_masks(part, rows) if part.built else [[], []] for part in self._parts]

    @contextlib.contextmanager
    def using(self, masks: list[Any]) -> Iterator[None]:
        """Has the cells use masks from `draw`. Given none, they draw none of their own."""
        with contextlib.ExitStack() as stack:
            for i, part in enumerate(self._parts):
                given = (
                    [m if keras.tree.flatten(m) else None for m in masks[i]] if masks else [1.0] * 2
                )
                stack.enter_context(_caching(part, given))
            yield


def _drops_out(layer: keras.layers.Layer) -> bool:
    return hasattr(layer, "get_dropout_mask") and bool(layer.dropout or layer.recurrent_dropout)


def draw_masks(cell: keras.layers.Layer, rows: Any) -> list[Any]:
    """One cell's masks for its input and for its state. Each is a tensor, or a list of them."""
    if not _drops_out(cell):
        return [[], []]
    build = cell.get_build_config()
    shape = build.get("input_shape") or next(iter(build["shapes_dict"].values()))
    inputs = ops.ones((rows, *shape[1:]), cell.compute_dtype)
    state = keras.tree.flatten(zero_state(cell, rows))[0]
    with _caching(cell, [None, None]):
        drawn = (cell.get_dropout_mask(inputs), cell.get_recurrent_dropout_mask(state))
    # Keras makes a cell's lists into ones of its own, which JAX cannot carry through a loop.
    return [mask if ops.is_tensor(mask) else list(mask or []) for mask in drawn]


@contextlib.contextmanager
def _caching(cell: keras.layers.Layer, masks: list[Any]) -> Iterator[None]:
    try:
        for cache, mask in zip(DROPOUT_CACHES, masks, strict=True):
            setattr(cell, cache, mask)
        yield
    finally:
        cell.reset_dropout_mask()
        cell.reset_recurrent_dropout_mask()
