"""Keras's own cells, each as one op for its whole loop."""

from typing import Any

import keras
import tensorflow as tf

from _keras_scan.segments import Segments
from keras_layers._cells.dropout import draw_masks
from keras_layers._cells.protocol import STOCK_CELLS, unstacked
from keras_layers._keras.private import unrounded
from keras_layers._sequences.packed_batch import Rows
from tf_ops._for_layers import (
    apply,
    gpu_of_new_ops,
    is_tracing_for_xla,
    may_be_converted,
    spread_over_steps,
    wide_type,
    widened,
)

_ACTIVATIONS = {
    keras.activations.tanh: "tanh",
    keras.activations.relu: "relu",
    keras.activations.linear: "linear",
}


def is_fused(cell: keras.layers.Layer) -> bool:
    """Whether the op computes all that the cell, or each cell of a stack, would."""
    if (
        not isinstance(cell, keras.layers.Layer)
        or "call" in vars(cell)
        or cell.activity_regularizer
    ):
        return False
    if type(cell) is keras.layers.StackedRNNCells:
        return all(map(is_fused, cell.cells))
    return (
        type(cell) in STOCK_CELLS
        and any(cell.activation is known for known in _ACTIVATIONS)
        and getattr(cell, "recurrent_activation", None) in (None, keras.activations.sigmoid)
        and max(cell.dropout, cell.recurrent_dropout) < 1
        and "float" in cell.compute_dtype
    )


def run(
    cell: keras.layers.Layer, rows: Rows, state: Any, training: bool | None, return_sequences: bool
) -> tuple[tf.Tensor, Any]:
    """Each step's output, or else each row's last; and the final states. In float32 at least."""
    x, waiting, final = rows.values, keras.tree.flatten(state), []
    for part in unstacked(cell):
        count = len(keras.tree.flatten(part.state_size))
        initial, waiting = tf.stack(waiting[:count]), waiting[count:]
        x, states = _run_one(part, x, rows, initial, training)
        final += tf.unstack(states, count)
    return x if return_sequences else final[-count], keras.tree.pack_sequence_as(state, final)


def _run_one(
    cell: keras.layers.Layer,
    x: tf.Tensor,
    rows: Rows,
    initial: tf.Tensor,
    training: bool | None,
) -> tuple[tf.Tensor, tf.Tensor]:
    def rounded(value: Any) -> tf.Tensor:
        return tf.cast(unrounded(value), cell.compute_dtype)

    def read(value: Any) -> tf.Tensor:
        """Rounded as the cell itself would, but then computed with in float32 at least."""
        return widened(rounded(value))

    features, units, kind = cell.kernel.shape[0], cell.units, _kind(cell)
    gates, biases = cell.kernel.shape[1] // units, 2 if kind == "gru" else 1
    if not x.shape.is_compatible_with([None, features]):
        raise ValueError(
            f"`{cell.name}` takes steps of shape ({features},). "
            f"Received: steps of shape {x.shape[1:]}"
        )
    if x.dtype.is_complex:
        raise TypeError(f"`{cell.name}` takes real numbers. Received: dtype={x.dtype.name}")
    input_masks, state_masks = map(
        keras.tree.flatten, draw_masks(cell, rows.count) if training else ([], [])
    )
    bias_shape = [biases, gates, units]
    matmul_type = _matmul_type(cell)
    x, kernel, *masks = (
        tf.cast(rounded(value), matmul_type) for value in (x, cell.kernel, *input_masks)
    )
    y, final, *_ = apply(
        "CellScan",
        projected=widened(_project(x, kernel, masks, rows, [gates, units])),
        recurrent_kernel=tf.reshape(read(cell.recurrent_kernel), [units, gates, units]),
        bias=tf.reshape(read(cell.bias), bias_shape)
        if cell.use_bias
        else tf.zeros(bias_shape, initial.dtype),
        initial_state=initial,
        # A GRU or LSTM that was made without recurrent dropout draws one mask, and does not use it.
        mask=read(tf.stack(state_masks)) if len(state_masks) == gates else None,
        segments=Segments(0, rows.reverse, rows.splits, None, is_tracing_for_xla()),
        cell=kind,
        activation=_ACTIVATIONS[cell.activation],
        kernel_gradient_type="same" if matmul_type == initial.dtype else matmul_type.name,
    )
    return y, final


def _matmul_type(cell: keras.layers.Layer) -> tf.DType:
    """For the products over all steps. 16 bits are faster on a GPU, and slower on most CPUs."""
    dtype = tf.as_dtype(cell.compute_dtype)
    return wide_type(dtype) if gpu_of_new_ops() is None or may_be_converted() else dtype


def _kind(cell: keras.layers.Layer) -> str:
    if isinstance(cell, keras.layers.GRUCell):
        return "gru" if cell.reset_after else "gru_reset_before"
    return "lstm" if isinstance(cell, keras.layers.LSTMCell) else "simple_rnn"


def _project(
    x: tf.Tensor, kernel: tf.Tensor, masks: list[tf.Tensor], rows: Rows, step_shape: list[int]
) -> tf.Tensor:
    """The input terms of all steps. There may be no mask, one, or one for each gate."""
    inputs = [x * spread_over_steps(mask, rows.splits, tf.shape(x)[0]) for mask in masks] or [x]
    if len(inputs) == 1:
        return tf.reshape(tf.matmul(inputs[0], kernel), [-1, *step_shape])
    return tf.stack(list(map(tf.matmul, inputs, tf.split(kernel, len(inputs), 1))), 1)
