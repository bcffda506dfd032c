"""What a cell's loop takes."""

from typing import NamedTuple

import tensorflow as tf


class CellOperands(NamedTuple):
    """Those that have gradients. All are float32, or all float64."""

    projected: tf.Tensor  # (steps, gates, units): each step's input times the input kernel.
    recurrent_kernel: tf.Tensor  # (units, gates, units)
    bias: tf.Tensor  # (biases, gates, units), where only "gru" has a second, recurrent bias.
    initial_state: tf.Tensor  # (states, rows, units)


class CellRun(NamedTuple):
    """All the rest, named as in the op."""

    mask: tf.Tensor | None  # (gates, rows, units): recurrent dropout.
    row_splits: tf.Tensor
    cell: str  # "simple_rnn", "gru", "gru_reset_before" or "lstm".
    activation: str  # "tanh", "relu" or "linear".
    reverse: bool
    padded: bool  # True under XLA, where steps may follow the last row.
