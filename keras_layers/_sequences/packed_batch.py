"""Rows: the real steps of a batch, as the independent sequences that a cell runs over."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.shapes import covers
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.values import flat_values, keep_where, with_values
from tf_ops._for_layers import (
    Values,
    as_segment_ids,
    count_up_to,
    is_tracing_for_xla,
    on_host,
    positions,
    require,
    require_same_rows,
    row_ids,
    take,
    with_ragged_rank,
)


class Rows:
    """One row for each line of the batch, or with `segment_ids`, for each segment of a line.

    Attributes:
        values: The real steps, row after row. Under XLA, steps of zeros follow the last row.
        splits: Where each row starts among them.
        reverse: Whether they are scanned from the end.
    """

    def __init__(self, steps: RealSteps, segment_ids: Any, reverse: bool) -> None:
        self._steps, self.reverse = steps, reverse
        self._lines = RealSteps(steps.has_steps(), axis=steps.axis - 1) if steps.axis > 1 else None
        keeps_absent_data = covers(steps.mask, steps.axis + 1) or is_tracing_for_xla()
        self.values = steps.pack_for_any_graph(
            steps.fill(steps.values) if keeps_absent_data else steps.values
        )
        self.splits = steps.row_splits
        self._ids = checked_ids(segment_ids, steps)
        if self._ids is not None:
            self._packed_ids = steps.pack_for_any_graph(self._ids)
            self.splits, bounds = _split_at_borders(self.splits, self._packed_ids)
            ends = bounds[:-1], bounds[1:] - 1
            self._first_rows, self._last_rows = reversed(ends) if reverse else ends

    @property
    def count(self) -> tf.Tensor:
        return tf.size(self.splits) - 1

    @property
    def batch_size(self) -> tf.Tensor:
        x = self._steps.values
        return tf.size(x.row_splits) - 1 if isinstance(x, tf.RaggedTensor) else tf.shape(x)[0]

    def starting_states(self, initial_state: Any, fresh: Any) -> Any:
        """Each row's first states, in the structure and types of `fresh`.

        A line's `initial_state` enters the first of its rows that is scanned. All others are fresh.
        """
        if initial_state is None:
            return fresh
        given = [self._of_lines(x) for x in keras.tree.flatten(initial_state) if x is not None]
        wanted = keras.tree.flatten(fresh)
        shapes = [[tuple(x.shape[1:]) for x in states] for states in (given, wanted)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                "`initial_state` must hold each row's states, as `return_state=True` gives them. "
                f"Without the batch axis, their shapes are {shapes[1]}. Received: {shapes[0]}"
            )
        return keras.tree.pack_sequence_as(fresh, list(map(self._entering, given, wanted)))

    def leaving(self, of_rows: tf.Tensor) -> Values:
        """For each line, the entry of the last row scanned."""
        of_lines = of_rows if self._ids is None else take(of_rows, self._last_rows)
        if self._lines is not None:
            return self._lines.from_slots(of_lines)
        of_lines.set_shape(self._steps.values.shape[:1] + of_lines.shape[1:])
        return of_lines

    def unpack(self, y: tf.Tensor, holds: bool) -> Values:
        """Puts outputs in their slots. An absent one gets 0, or `holds` its segment's last one."""
        steps = self._steps
        if steps.mask is None or not holds:
            return steps.unpack(y)
        held = steps.unpack_and_hold(y, self.reverse)
        if self._ids is None:
            return held
        held_ids = steps.unpack_and_hold(self._packed_ids, self.reverse)
        return keep_where(tf.equal(held_ids, self._ids), held)

    def _of_lines(self, state: Values) -> tf.Tensor:
        """A state with the data's axes before the scanned one, as one entry per line."""
        rule = "`initial_state` must have one entry for each row of the input."
        if self._lines is None:
            state, splits = tf.convert_to_tensor(with_ragged_rank(state, 0)), self._steps.row_splits
            return _starting_with(state, self._steps.values.shape[:1], tf.shape(splits) - 1, rule)
        lines, axes = self._lines.values, self._steps.axis
        if isinstance(lines, tf.RaggedTensor):
            if not isinstance(state, tf.RaggedTensor):
                raise ValueError(
                    f"{rule} Those rows lie in a ragged axis, so it must be ragged too. "
                    f"Received: a dense tensor of shape {state.shape}"
                )
            state = require_same_rows(with_ragged_rank(state, lines.ragged_rank), lines, rule)
            axes -= lines.ragged_rank
        flat = flat_values(lines)
        values = _starting_with(flat_values(state), flat.shape[:axes], tf.shape(flat)[:axes], rule)
        return self._lines.slots(with_values(state, values))

    def _entering(self, of_lines: tf.Tensor, fresh: tf.Tensor) -> tf.Tensor:
        if of_lines.dtype.is_complex and not fresh.dtype.is_complex:
            raise TypeError(
                "`initial_state` must be real, as the layer's states are. "
                f"Received: dtype={of_lines.dtype.name}"
            )
        of_lines = tf.cast(of_lines, fresh.dtype)
        if self._ids is None:
            return of_lines
        return tf.tensor_scatter_nd_update(fresh, self._first_rows[:, tf.newaxis], of_lines)


def checked_ids(segment_ids: Any, steps: RealSteps) -> tf.Tensor | None:
    ids = as_segment_ids(segment_ids, steps.values, steps.axis)
    if ids is None:
        return None
    rule = "`segment_ids` must have the input's shape up to and including `axis`."
    x, axes = steps.values, steps.axis + 1
    return _starting_with(tf.cast(ids, tf.int64), x.shape[:axes], tf.shape(x)[:axes], rule)


def _starting_with(x: tf.Tensor, known: tf.TensorShape, sizes: tf.Tensor, rule: str) -> tf.Tensor:
    """Returns `x`, whose first axes must have these sizes."""
    first = x.shape[: known.rank]
    if not first.is_compatible_with(known):
        raise ValueError(f"{rule} Received: shape {x.shape}, where it must start with {known}")
    if first.is_fully_defined() and known.is_fully_defined():
        return x
    shape = tf.shape(x)
    with on_host():
        fits = tf.reduce_all(tf.equal(shape[: known.rank], sizes))
    return require(x, fits, rule, "shape", shape)


def _split_at_borders(line_splits: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Row splits that also cut where the ids change, and where each line starts among those rows.

    A line with no steps keeps one row. XLA needs a fixed number, so there empty ones follow.
    """
    line_splits, steps = tf.cast(line_splits, tf.int64), tf.size(ids)
    lines, line = tf.size(line_splits) - 1, row_ids(line_splits, steps)
    is_real = positions(steps) < line_splits[-1]
    is_border = tf.not_equal(ids[1:], ids[:-1]) & tf.equal(line[1:], line[:-1]) & is_real[1:]
    # Before each step, and then in all. The first step is no border.
    borders = tf.concat([tf.zeros([2], tf.int64), tf.cumsum(tf.cast(is_border, tf.int64))], 0)
    bounds = positions(lines + 1) + tf.gather(borders, line_splits)
    count = tf.cast(lines + steps, tf.int64) if is_tracing_for_xla() else bounds[-1]
    row = tf.where(is_real, line + borders[1 : steps + 1], count)
    return tf.concat([tf.zeros([1], tf.int64), count_up_to(row, count)], 0), bounds
