"""scan_cell."""

import tensorflow as tf

from tf_ops._cells import native, portable
from tf_ops._cells.operands import CellOperands, CellRun
from tf_ops._dispatch import choice
from tf_ops._tensorflow import private


def scan_cell(
    cell: str,
    activation: str,
    operands: CellOperands,
    mask: tf.Tensor | None,
    row_splits: tf.Tensor,
    reverse: bool,
    matmul_type: tf.DType,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each step's output, and the final states. `operands.py` describes the arguments.

    Under XLA the rows may end before the steps do. The outputs of those steps are 0. The native
    form takes the recurrent kernel's gradient in `matmul_type`, which may have 16 bits.
    """
    run = CellRun(mask, row_splits, cell, activation, reverse, private.is_tracing_for_xla())
    if choice.is_native("CellScan") and not private.tangents_of(operands):
        return native.scan(run, operands, matmul_type)
    return portable.scan(run, operands)
