"""A cell's loop from stock ops, which have derivatives of every order."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._cells.operands import CellOperands, CellRun, spread_over_steps
from tf_ops._functions.selection import take
from tf_ops._loops.ragged_scan import ragged_scan
from tf_ops._loops.recomputing_loop import Loop, Tensors
from tf_ops._loops.series import Blank, Series
from tf_ops._ragged import positions
from tf_ops._tensorflow.private import is_tracing_for_xla

_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "tanh": tf.tanh,
    "relu": tf.nn.relu,
    "linear": lambda x: x,
}


def scan(run: CellRun, operands: CellOperands) -> tuple[tf.Tensor, tf.Tensor]:
    projected, kernel, bias, initial = operands
    input_bias, *recurrent_bias = tf.unstack(bias)
    weights = tf.unstack(kernel, axis=1) + [b for part in recurrent_bias for b in tf.unstack(part)]
    masks = [] if run.mask is None else tf.unstack(tf.stop_gradient(run.mask))
    loop = _step_by_step if run.padded or is_tracing_for_xla() else _all_rows_at_once
    y, final = loop(run, projected + input_bias, weights, tf.unstack(initial), masks)
    return y, tf.stack(final)


def _step(
    run: CellRun, inputs: tf.Tensor, weights: Tensors, states: Tensors, masks: Tensors
) -> Tensors:
    """The new states. `weights` has a kernel for each gate, and then any recurrent biases."""
    x, h, activate = tf.unstack(inputs, axis=1), states[0], _ACTIVATIONS[run.activation]

    def recurrent(gate: int, read: tf.Tensor = h) -> tf.Tensor:
        product = tf.matmul(read * masks[gate] if masks else read, weights[gate])
        return tf.nn.bias_add(product, weights[3 + gate]) if run.cell == "gru" else product

    if run.cell == "simple_rnn":
        return [activate(x[0] + recurrent(0))]
    if run.cell == "lstm":
        admit, forget, output = (tf.sigmoid(x[gate] + recurrent(gate)) for gate in (0, 1, 3))
        memory = forget * states[1] + admit * activate(x[2] + recurrent(2))
        return [output * activate(memory), memory]
    update, reset = (tf.sigmoid(x[gate] + recurrent(gate)) for gate in (0, 1))
    term = reset * recurrent(2) if run.cell == "gru" else recurrent(2, reset * h)
    return [update * h + (1 - update) * activate(x[2] + term)]


def _all_rows_at_once(
    run: CellRun, inputs: tf.Tensor, weights: Tensors, initial: Tensors, masks: Tensors
) -> tuple[tf.Tensor, Tensors]:
    def step(carry: tuple[Tensors, Tensors], x: tf.Tensor) -> tuple[Any, tf.Tensor]:
        states = _step(run, x, weights, *carry)
        return (states, carry[1]), states[0]

    rows = tf.RaggedTensor.from_row_splits(inputs, run.row_splits, validate=False)
    (final, _), y = ragged_scan(step, (initial, masks), rows, run.reverse)
    return y.values, final


def _step_by_step(
    run: CellRun, inputs: tf.Tensor, weights: Tensors, initial: Tensors, masks: Tensors
) -> tuple[tf.Tensor, Tensors]:
    """For XLA, which cannot shrink a batch. The rows take turns, as one long sequence."""
    # One more step, as XLA cannot compile a loop over none.
    inputs = tf.pad(inputs, [[0, 1], [0, 0], [0, 0]])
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

    zeros = [tf.zeros_like(weights[0][:1]) for _ in initial]
    blanks = [Blank.like(Series(state)) for state in of_rows[: len(initial)]]
    _, histories, _ = Loop(step, steps, run.reverse, is_compiled=True).run(
        zeros, list(map(Series, [inputs, restarts, *of_rows])), weights, blanks, []
    )
    # An empty row's final state is its initial one, which is put after the steps.
    sources = tf.where(starts < ends, lasts, tf.cast(steps, tf.int64) + positions(tf.size(starts)))
    final = [take(tf.concat(pair, 0), sources) for pair in zip(histories, initial, strict=True)]
    return tf.where(in_a_row[:, tf.newaxis], histories[0], 0)[:-1], final
