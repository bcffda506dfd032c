"""Static shapes, as layers are built with them. A size of None is not known."""

import contextlib
from collections.abc import Iterator
from typing import Any

Shape = tuple[int | None, ...]


def fits(shape: Any, other: Any) -> bool:
    """Whether the two may be the same shape. One of unknown rank may be any."""
    if any(getattr(sizes, "rank", 0) is None for sizes in (shape, other)):
        return True
    pairs = zip(shape, other, strict=False)
    return len(shape) == len(other) and all(a == b or None in (a, b) for a, b in pairs)


def covers(mask: Any, axis: int) -> bool:
    return mask is not None and len(mask.shape) > axis


def fixed_batch_size(shape: Shape) -> int:
    """For a stateful layer, which keeps a state for each row."""
    if shape[0] is None:
        raise ValueError(
            "`stateful=True` needs a fixed batch size. Pass `batch_size` to `keras.Input`. "
            f"Received: shape {shape}"
        )
    return shape[0]


@contextlib.contextmanager
def explaining_unknown_features(shape: Shape) -> Iterator[None]:
    """For making weights. Keras's own error names neither the cause nor the remedy."""
    try:
        yield
    except ValueError as error:
        if len(shape) < 3 or shape[-1] is not None:
            raise
        raise ValueError(
            "The layer needs the size of the last axis, to make its weights. Start the model with "
            "`keras.Input((None, features), ragged=True)`, or pass `ragged_rank=1` to "
            f"`tf.ragged.constant`. Received: shape {tuple(shape)}"
        ) from error
