"""The recurrence over real steps, for LinearRecurrence and MinGRU."""

from typing import Any

from keras_layers._backend import backend
from keras_layers._base.scanning_layer import Piece
from keras_layers._sequences.batch import SCANS, Batch
from keras_layers._sequences.values import Tensor, widened


def recur(batch: Batch, a: Tensor, b: Tensor, state: Any) -> Tensor:
    """For each slot. A masked one holds the state."""
    if state is not None:
        state = backend.as_state(state, batch.restore(b), "b", batch.axis)
    if batch.mask is not None:
        # The gates grow by the mask's axes alone. They are widened for their gradient's sum.
        a, b = batch.fill(widened(a), 1), batch.fill(b)
        if state is None:  # No state enters the first real step, so its gate is not read.
            a = batch.fill_before_start(a, exclusive=True)
    return SCANS.recurrence(a, b, state, batch.segments)


def advance(batch: Batch, a: Tensor, b: Tensor, state: Tensor) -> Piece:
    h = recur(batch, a, b, state)
    return Piece(batch, h, [batch.last(h, state)])
