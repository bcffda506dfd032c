"""A loop over rows from stock ops, in the form that suits where it will run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._loops.fixed_batch import scan_in_fixed_batch
from tf_ops._loops.ragged_scan import ragged_scan
from tf_ops._loops.recomputing_loop import Loop
from tf_ops._loops.row_gradients import without_batch_broadcasts
from tf_ops._loops.series import Blank, Series
from tf_ops._selection import take
from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.converters import may_be_converted
from tf_ops._tensorflow.graphs import sizes_of
from tf_ops._tensorflow.private import is_tracing_for_xla
from tf_ops._tensorflow.ragged import positions, row_ids


class RowLoop(NamedTuple):
    """Its inputs and states are matrices, and a step's output is its first new state."""

    # (inputs, weights, states, constants) -> states, for a batch of rows.
    step: Callable[[tf.Tensor, Tensors, Tensors, Tensors], Tensors]
    segments: Segments  # Any ids are left to the step.
    needs_outputs: bool = True  # If not, they may be None. LiteRT would collect them even unread.

    def run(
        self, inputs: tf.Tensor, weights: Tensors, initial: Tensors, constants: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        """Each step's output, and the final states. A constant has an entry for each row."""
        if self.segments.padded or is_tracing_for_xla():
            form = _step_by_step
        else:
            form = _in_fixed_batch if may_be_converted() and not constants else _all_rows_at_once
        return form(self, inputs, weights, initial, constants)


def spread_over_steps(of_rows: tf.Tensor, row_splits: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """Gives each step its row's entry. Any steps after the last row get zeros."""
    zeros = tf.zeros([1, *sizes_of(of_rows)[1:]], of_rows.dtype)
    return take(tf.concat([of_rows, zeros], 0), row_ids(row_splits, steps))


def _all_rows_at_once(
    loop: RowLoop, inputs: tf.Tensor, weights: Tensors, initial: Tensors, constants: Tensors
) -> tuple[tf.Tensor, Tensors]:
    def step(carry: tuple[Tensors, Tensors], x: tf.Tensor) -> tuple[Any, tf.Tensor]:
        with without_batch_broadcasts():
            states = loop.step(x, weights, *carry)
        return (states, carry[1]), states[0]

    rows = tf.RaggedTensor.from_row_splits(inputs, loop.segments.row_splits, validate=False)
    (final, _), y = ragged_scan(step, (initial, constants), rows, loop.segments.reverse)
    return y.values, final


def _in_fixed_batch(
    loop: RowLoop, inputs: tf.Tensor, weights: Tensors, initial: Tensors, constants: Tensors
) -> tuple[tf.Tensor, Tensors]:
    def step(states: Tensors, x: tf.Tensor) -> tuple[Tensors, Tensors]:
        states = loop.step(x, weights, states, constants)
        return states, states[:1] if loop.needs_outputs else []

    final, outputs = scan_in_fixed_batch(step, initial, inputs, loop.segments)
    return next(iter(outputs), None), final


def _step_by_step(
    loop: RowLoop, inputs: tf.Tensor, weights: Tensors, initial: Tensors, constants: Tensors
) -> tuple[tf.Tensor, Tensors]:
    """For XLA, which cannot shrink a batch. The rows take turns, as one long sequence."""
    # One more step, as XLA cannot compile a loop over none.
    inputs = tf.pad(inputs, [[0, 1], [0, 0]])
    steps, splits = tf.shape(inputs)[0], tf.cast(loop.segments.row_splits, tf.int64)
    starts, ends = splits[:-1], splits[1:]
    firsts, lasts = (ends - 1, starts) if loop.segments.reverse else (starts, ends - 1)
    first, *of_rows = (spread_over_steps(x, splits, steps) for x in [firsts, *initial, *constants])
    in_a_row = positions(steps) < splits[-1]
    restarts = tf.equal(positions(steps), first) | ~in_a_row

    def step(carry: Tensors, read: Tensors, weights: Tensors) -> tuple[Tensors, Tensors, Tensors]:
        x, restart, *of_row = (leaf[tf.newaxis] for leaf in read)
        states = [tf.where(restart, *pair) for pair in zip(of_row, carry, strict=False)]
        states = loop.step(x, weights, states, of_row[len(carry) :])
        return states, [state[0] for state in states], []

    zeros = [tf.zeros([1, sizes_of(state)[1]], state.dtype) for state in initial]
    blanks = [Blank.like(Series(state)) for state in of_rows[: len(initial)]]
    _, histories, _ = Loop(step, steps, loop.segments.reverse, is_compiled=True).run(
        zeros, list(map(Series, [inputs, restarts, *of_rows])), weights, blanks, []
    )
    # An empty row's final state is its initial one, which is put after the steps.
    sources = tf.where(starts < ends, lasts, tf.cast(steps, tf.int64) + positions(tf.size(starts)))
    final = [take(tf.concat(pair, 0), sources) for pair in zip(histories, initial, strict=True)]
    return tf.where(in_a_row[:, tf.newaxis], histories[0], 0)[:-1], final
