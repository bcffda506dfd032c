"""Keras's own cells, each as one op for its whole loop."""

from typing import Any

import keras
from keras import ops

from _keras_scan.dtypes import is_complex, wide_type
from _keras_scan.segments import Segments
from keras_layers._backend import backend
from keras_layers._cells.dropout import draw_masks
from keras_layers._cells.protocol import STOCK_CELLS, unstacked
from keras_layers._keras.shapes import fits
from keras_layers._sequences.values import Tensor, cast, dtype_of, unrounded, widened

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
    cell: keras.layers.Layer,
    x: Tensor,
    rows: Segments,
    state: Any,
    training: bool | None,
    return_sequences: bool,
) -> tuple[Tensor, Any]:
    """Each step's output, or else each row's last; and the final states. In float32 at least."""
    waiting, final = keras.tree.flatten(state), []
    parts = unstacked(cell)
    for number, part in enumerate(parts, 1):
        count = len(keras.tree.flatten(part.state_size))
        initial, waiting = ops.stack(waiting[:count]), waiting[count:]
        x, states = _run_one(
            part, x, rows, initial, training, return_sequences or number < len(parts)
        )
        final += ops.unstack(states, count)
    return x if return_sequences else final[-count], keras.tree.pack_sequence_as(state, final)


def _run_one(
    cell: keras.layers.Layer,
    x: Tensor,
    rows: Segments,
    initial: Tensor,
    training: bool | None,
    needs_outputs: bool,
) -> tuple[Tensor, Tensor]:
    wide = wide_type(cell.compute_dtype)

    def read(value: Any, dtype: str = wide) -> Tensor:
        """Rounded as the cell itself would, and then in the type to compute in."""
        return cast(cast(unrounded(value), cell.compute_dtype), dtype)

    features, units, kind = cell.kernel.shape[0], cell.units, _kind(cell)
    gates, biases = cell.kernel.shape[1] // units, 2 if kind == "gru" else 1
    if not fits(x.shape, (None, features)):
        raise ValueError(
            f"`{cell.name}` takes steps of shape ({features},). "
            f"Received: steps of shape {x.shape[1:]}"
        )
    if is_complex(dtype_of(x)):
        raise TypeError(f"`{cell.name}` takes real numbers. Received: dtype={dtype_of(x)}")

    input_masks, state_masks = map(
        keras.tree.flatten, draw_masks(cell, backend.shape(initial)[1]) if training else ([], [])
    )
    # For the products over all steps.
    matmul_type = cell.compute_dtype if backend.has_fast_half_products() else wide
    x, kernel, *masks = (read(value, matmul_type) for value in (x, cell.kernel, *input_masks))
    bias = read(cell.bias) if cell.use_bias else ops.zeros((biases * gates * units,), wide)
    operands = {
        "recurrent_kernel": ops.reshape(read(cell.recurrent_kernel), [units, gates, units]),
        "bias": ops.reshape(bias, [biases, gates, units]),
        "initial_state": initial,
        "segments": rows,
        "cell": kind,
        "activation": _ACTIVATIONS[cell.activation],
    }
    if not (input_masks or state_masks) and backend.guards.has_cell_nodes(wide):
        return backend.guards.cell_node(x, kernel, **operands)
    operands["projected"] = widened(_project(x, kernel, masks, rows, [gates, units]))
    # A GRU or LSTM that was made without recurrent dropout draws one mask, and does not use it.
    operands["mask"] = read(ops.stack(state_masks)) if len(state_masks) == gates else None
    if not needs_outputs and backend.guards.collects_unread_outputs():
        return None, backend.guards.final_states(**operands)
    gradient_type = "same" if matmul_type == wide else matmul_type
    y, final, *_ = backend.apply("CellScan", **operands, kernel_gradient_type=gradient_type)
    return y, final


def _kind(cell: keras.layers.Layer) -> str:
    if isinstance(cell, keras.layers.GRUCell):
        return "gru" if cell.reset_after else "gru_reset_before"
    return "lstm" if isinstance(cell, keras.layers.LSTMCell) else "simple_rnn"


def _project(
    x: Tensor, kernel: Tensor, masks: list[Tensor], rows: Segments, step_shape: list[int]
) -> Tensor:
    """The input terms of all steps. There may be no mask, one, or one for each gate."""
    inputs = [
        x * backend.spread_over_steps(mask, rows.row_splits, backend.shape(x)[0]) for mask in masks
    ] or [x]
    if len(inputs) == 1:
        return ops.reshape(inputs[0] @ kernel, [-1, *step_shape])
    pairs = zip(inputs, ops.split(kernel, len(inputs), 1), strict=True)
    return ops.stack([dropped @ of_gate for dropped, of_gate in pairs], 1)
