"""A cell's loop from stock ops, which have derivatives of every order."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._cells.operands import CellOperands, CellRun, spread_over_steps
from tf_ops._functions.selection import take
from tf_ops._loops.fixed_batch import scan_in_fixed_batch
from tf_ops._loops.ragged_scan import ragged_scan
from tf_ops._loops.recomputing_loop import Loop, Tensors
from tf_ops._loops.row_gradients import without_batch_broadcasts
from tf_ops._loops.series import Blank, Series
from tf_ops._ragged import positions
from tf_ops._tensorflow.converters import may_be_converted
from tf_ops._tensorflow.private import is_tracing_for_xla

_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "tanh": tf.tanh,
    "relu": tf.nn.relu,
    "linear": lambda x: x,
}


def scan(run: CellRun, operands: CellOperands) -> tuple[tf.Tensor, tf.Tensor]:
    projected, kernel, bias, initial = operands
    units, gates, _ = kernel.shape
    masks = [] if run.mask is None else tf.unstack(tf.stop_gradient(run.mask))
    # Gates share a product if they read the same values.
    widths = [1] * gates if masks else [2, 1] if run.cell == "gru_reset_before" else [gates]
    kernels = tf.split(tf.reshape(kernel, [units, -1]), [units * width for width in widths], 1)
    biases = tf.unstack(tf.reshape(bias, [-1, gates * units]))
    inputs = tf.reshape(projected, [-1, gates * units]) + biases[0]
    if run.padded or is_tracing_for_xla():
        loop = _step_by_step
    else:
        loop = _in_fixed_batch if may_be_converted() and not masks else _all_rows_at_once
    y, final = loop(run, inputs, [biases[-1], *kernels], tf.unstack(initial), masks)
    return y, tf.stack(final)


def _step(run: CellRun, x: tf.Tensor, weights: Tensors, states: Tensors, masks: Tensors) -> Tensors:
    """The new states. `weights` holds the last bias, and then the kernels."""
    (bias, *kernels), h, activate = weights, states[0], _ACTIVATIONS[run.activation]

    def product(read: tf.Tensor, which: slice = slice(None)) -> tf.Tensor:
        sources = [read * mask for mask in masks[which]] or [read]
        return tf.concat(list(map(tf.matmul, sources, kernels[which])), 1)

    if run.cell == "simple_rnn":
        return [activate(x + product(h))]
    if run.cell == "lstm":
        admit, forget, candidate, output = tf.split(x + product(h), 4, 1)
        memory = tf.sigmoid(forget) * states[1] + tf.sigmoid(admit) * activate(candidate)
        return [tf.sigmoid(output) * activate(memory), memory]
    widths = [2 * h.shape[1], h.shape[1]]
    gate_inputs, candidate_input = tf.split(x, widths, 1)
    if run.cell == "gru":
        gate_terms, term = tf.split(product(h) + bias, widths, 1)
        update, reset = tf.split(tf.sigmoid(gate_inputs + gate_terms), 2, 1)
        term *= reset
    else:
        update, reset = tf.split(tf.sigmoid(gate_inputs + product(h, slice(-1))), 2, 1)
        term = product(reset * h, slice(-1, None))
    return [update * h + (1 - update) * activate(candidate_input + term)]


def _all_rows_at_once(
    run: CellRun, inputs: tf.Tensor, weights: Tensors, initial: Tensors, masks: Tensors
) -> tuple[tf.Tensor, Tensors]:
    def step(carry: tuple[Tensors, Tensors], x: tf.Tensor) -> tuple[Any, tf.Tensor]:
        with without_batch_broadcasts():
            states = _step(run, x, weights, *carry)
        return (states, carry[1]), states[0]

    rows = tf.RaggedTensor.from_row_splits(inputs, run.row_splits, validate=False)
    (final, _), y = ragged_scan(step, (initial, masks), rows, run.reverse)
    return y.values, final


def _in_fixed_batch(
    run: CellRun, inputs: tf.Tensor, weights: Tensors, initial: Tensors, masks: Tensors
) -> tuple[tf.Tensor, Tensors]:
    def step(states: Tensors, x: tf.Tensor) -> tuple[Tensors, Tensors]:
        states = _step(run, x, weights, states, masks)
        return states, states[:1]

    final, (y,) = scan_in_fixed_batch(step, initial, inputs, run.row_splits, run.reverse)
    return y, final


def _step_by_step(
    run: CellRun, inputs: tf.Tensor, weights: Tensors, initial: Tensors, masks: Tensors
) -> tuple[tf.Tensor, Tensors]:
    """For XLA, which cannot shrink a batch. The rows take turns, as one long sequence."""
    # One more step, as XLA cannot compile a loop over none.
    inputs = tf.pad(inputs, [[0, 1], [0, 0]])
    steps, splits = tf.shape(inputs)[0], tf.cast(run.row_splits, tf.int64)
    starts, ends = splits[:-1], splits[1:]
    firsts, lasts = (ends - 1, starts) if run.reverse else (starts, ends - 1)
    first, *of_rows = (spread_over_steps(x, splits, steps) for x in [firsts, *initial, *masks])
    in_a_row = positions(steps) < splits[-1]
    restarts = tf.equal(positions(steps), first) | ~in_a_row

    def step(carry: Tensors, read: Tensors, weights: Tensors) -> tuple[Tensors, Tensors, Tensors]:
        x, restart, *of_row = (leaf[tf.newaxis] for leaf in read)
        states = [tf.where(restart, *pair) for pair in zip(of_row, carry, strict=False)]
        states = _step(run, x, weights, states, of_row[len(carry) :])
        return states, [state[0] for state in states], []

    zeros = [tf.zeros([1, state.shape[1]], state.dtype) for state in initial]
    blanks = [Blank.like(Series(state)) for state in of_rows[: len(initial)]]
    _, histories, _ = Loop(step, steps, run.reverse, is_compiled=True).run(
        zeros, list(map(Series, [inputs, restarts, *of_rows])), weights, blanks, []
    )
    # An empty row's final state is its initial one, which is put after the steps.
    sources = tf.where(starts < ends, lasts, tf.cast(steps, tf.int64) + positions(tf.size(starts)))
    final = [take(tf.concat(pair, 0), sources) for pair in zip(histories, initial, strict=True)]
    return tf.where(in_a_row[:, tf.newaxis], histories[0], 0)[:-1], final
