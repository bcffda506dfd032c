"""A scan's data, state and boundaries as the ops take them, and the way back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._scans.columns import Columns
from tf_ops._tensorflow import ragged
from tf_ops._tensorflow.arguments import Values, as_segment_ids


def _as_it_is(tensor: Any) -> Any:
    return tensor


class Arrangement(NamedTuple):
    """What an op is given, and how its results go back.

    Attributes:
        values, initial, segments: For an op.
        restore: Puts a result in the form that the data came in.
        move: Reorders gates as `values` were, once they have the same rank.
        renumber: Turns an op's indices into positions along the caller's axis.
    """

    values: tf.Tensor
    initial: tf.Tensor | None
    segments: Segments
    restore: Callable[[tf.Tensor], Values]
    move: Callable[[tf.Tensor], tf.Tensor] = _as_it_is
    renumber: Callable[[tf.Tensor], tf.Tensor] = _as_it_is


def arrange(
    x: Values,
    name: str,
    axis: int,
    reverse: bool,
    segment_ids: Any,
    state: Values | None,
    by_columns: bool,
) -> Arrangement:
    """`name` is the argument that `x` came as. `by_columns` is for an outer ragged axis."""
    ids = as_segment_ids(segment_ids, x, axis, may_cover_later_axes=True)
    if by_columns:
        if state is not None:
            _check_state_shape(state, x, name, axis)
        columns = Columns(x, axis, state)
        segments = Segments(0, reverse, columns.splits)
        values = columns.sort(x.flat_values)
        return Arrangement(
            values, columns.state, segments, columns.restore, columns.sort, columns.renumber
        )
    initial = None if state is None else flat_state(state, x, name, axis)
    if ids is not None and 0 <= axis < (ids.shape.rank or 0) - 1:
        return _with_axis_after_ids(x, initial, Segments(axis, reverse, None, ids))
    values, segments, restore = ragged.flatten(x, axis)
    segments = segments._replace(reverse=reverse, segment_ids=ids)
    return Arrangement(values, initial, segments, restore)


def _with_axis_after_ids(
    x: tf.Tensor, initial: tf.Tensor | None, segments: Segments
) -> Arrangement:
    """A line's channels share their segments, so every axis that the ids cover must count lines."""
    ids, axis = segments.segment_ids, segments.axis
    assert ids is not None
    last = ids.shape.rank - 1
    order = [*range(axis), *range(axis + 1, last + 1), axis]

    def transposed(tensor: tf.Tensor, first_axes: list[int]) -> tf.Tensor:
        if tensor.shape.rank is None:
            return tf.transpose(
                tensor, tf.concat([first_axes, tf.range(last + 1, tf.rank(tensor))], 0)
            )
        return tf.transpose(tensor, [*first_axes, *range(last + 1, tensor.shape.rank)])

    def move(tensor: tf.Tensor) -> tf.Tensor:
        return transposed(tensor, order)

    def restore(y: tf.Tensor) -> tf.Tensor:
        return transposed(y, [order.index(i) for i in range(last + 1)])

    segments = segments._replace(axis=last, segment_ids=move(tf.cast(ids, tf.int64)))
    return Arrangement(move(x), initial, segments, restore, move)


def _check_state_shape(state: Values, x: Values, name: str, axis: int) -> None:
    if x.shape.rank is None:
        return
    wanted = x.shape[:axis] + x.shape[axis + 1 :]
    if not wanted.is_compatible_with(state.shape):
        raise ValueError(
            f"`initial_state` must have the shape of `{name}` without `axis`, {wanted}. "
            f"Received: initial_state.shape={state.shape}"
        )


def flat_state(state: Values, x: Values, name: str, axis: int) -> tf.Tensor:
    """One step for each line or row."""
    _check_state_shape(state, x, name, axis)
    ragged_axes = max(min(axis - 1, x.ragged_rank), 0) if isinstance(x, tf.RaggedTensor) else 0
    state = ragged.with_ragged_rank(state, ragged_axes)
    if ragged_axes == 0:
        return state
    rule = (
        f"`initial_state` must be ragged, with the rows of `{name}` on its first "
        f"{ragged_axes + 1} axes."
    )
    return ragged.values_in_rows(state, x.nested_row_splits[:ragged_axes], rule)
