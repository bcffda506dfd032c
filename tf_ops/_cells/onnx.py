"""A cell's loop as ONNX's own LSTM, GRU or RNN node."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._tensorflow import onnx_nodes
from tf_ops._tensorflow.assertions import valid_row_splits
from tf_ops._tensorflow.converters import select, target_format
from tf_ops._tensorflow.graphs import sizes_of
from tf_ops._tensorflow.ragged import row_ids, row_lengths

_NODES = {"lstm": "LSTM", "gru": "GRU", "gru_reset_before": "GRU", "simple_rnn": "RNN"}
_ACTIVATIONS = {"tanh": "Tanh", "relu": "Relu", "linear": "Affine"}
# ONNX has an LSTM's output gate second, and Keras has it last.
_GATE_ORDERS = {"LSTM": [0, 3, 1, 2], "GRU": [0, 1, 2], "RNN": [0]}


def has_cell_nodes(dtype: str) -> bool:
    """Whether cells of this type are now to be such nodes. ONNX Runtime has them in one type."""
    return target_format() == "ONNX" and dtype == "float32"


def cell_node(
    x: tf.Tensor,
    kernel: tf.Tensor,
    recurrent_kernel: tf.Tensor,
    bias: tf.Tensor,
    initial_state: tf.Tensor,
    segments: Segments,
    cell: str,
    activation: str,
) -> tuple[tf.Tensor, tf.Tensor]:
    """`y` and the final states, as `CellScan` gives them for the projection of `x`."""
    op_type, (units, gates, _) = _NODES[cell], recurrent_kernel.shape
    kernel = tf.reshape(kernel, [-1, gates, units])
    both_biases = tf.pad(bias, [[0, 2 - bias.shape[0]], [0, 0], [0, 0]])
    w, r, b = (
        tf.reshape(tf.gather(weights, _GATE_ORDERS[op_type], axis=1), [1, -1, gates * units])
        for weights in (kernel, recurrent_kernel, both_biases)
    )
    weights = [tf.transpose(w, [0, 2, 1]), tf.transpose(r, [0, 2, 1]), tf.reshape(b, [1, -1])]

    pad = _pad_uneven_rows if segments.width is None else _pad_even_rows
    padded, lengths, unpad = pad(x, segments, sizes_of(initial_state)[1])
    states = tf.split(initial_state, initial_state.shape[0])
    y, *finals = onnx_nodes.node(
        op_type,
        [padded, *weights, lengths, *states],
        [[None, 1, None, units], *(state.shape for state in states)],
        hidden_size=units,
        direction="reverse" if segments.reverse else "forward",
        **_options(cell, _ACTIVATIONS[activation]),
    )
    # ONNX Runtime's gates turn NaN into a number, and it gives an empty row zeros.
    nans = _nan_or_zero(padded) + tf.reduce_sum(_nan_or_zero(initial_state), 0)
    y = tf.squeeze(y, 1) + tf.cumsum(nans, 0, reverse=segments.reverse)
    final = tf.concat(finals, 0) + tf.reduce_sum(nans, 0)
    return unpad(y), select(tf.expand_dims(lengths > 0, 1), final, initial_state)


def _nan_or_zero(x: tf.Tensor) -> tf.Tensor:
    """For each vector along the last axis."""
    totals = tf.reduce_sum(x, -1, keepdims=True)
    return tf.where(tf.math.is_nan(totals), totals, 0.0)


def _options(cell: str, activation: str) -> dict[str, Any]:
    by_node = {"LSTM": ["Sigmoid", activation, activation], "GRU": ["Sigmoid", activation]}
    activations = by_node.get(_NODES[cell], [activation])
    options: dict[str, Any] = {"activations": activations}
    if count := activations.count("Affine"):
        options |= {"activation_alpha": [1.0] * count, "activation_beta": [0.0] * count}
    return options | ({"linear_before_reset": 1} if cell == "gru" else {})


# The steps by time and row, the rows' lengths, and the way back for a result in that layout.
_Padded = tuple[tf.Tensor, tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]


def _pad_even_rows(x: tf.Tensor, segments: Segments, rows: Any) -> _Padded:
    by_time = tf.transpose(tf.reshape(x, [rows, segments.width, x.shape[1]]), [1, 0, 2])
    return (
        by_time,
        tf.fill([rows], segments.width),
        lambda y: tf.reshape(tf.transpose(y, [1, 0, 2]), [-1, y.shape[2]]),
    )


def _pad_uneven_rows(x: tf.Tensor, segments: Segments, rows: Any) -> _Padded:
    steps = tf.shape(x)[0]
    splits = tf.cast(valid_row_splits(segments.row_splits, steps), tf.int32)
    starts, lengths = splits[:-1], row_lengths(splits)
    times = tf.expand_dims(tf.range(tf.maximum(tf.reduce_max(lengths), 1)), 1)
    # The padding is a spare step of zeros.
    sources = tf.where(times < lengths, starts + times, steps)
    row = row_ids(splits, steps)
    slots = (tf.range(steps) - tf.gather(starts, row)) * rows + row
    return (
        tf.gather(tf.pad(x, [[0, 1], [0, 0]]), sources),
        lengths,
        lambda y: tf.gather(tf.reshape(y, [-1, y.shape[2]]), slots),
    )
