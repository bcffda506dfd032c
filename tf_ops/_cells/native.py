"""The native op and its gradient. Higher derivatives and forward mode use the portable form."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._cells import portable
from tf_ops._cells.operands import CellOperands, CellRun
from tf_ops._loops.any_rows import spread_over_steps
from tf_ops._scans.calls import as_list
from tf_ops._scans.gradients import Gradients, differentiate, gradient_of
from tf_ops._tensorflow import private
from tf_ops._tensorflow.graphs import in_this_graph
from tf_ops._tensorflow.library import raw_ops


def scan(
    run: CellRun, operands: CellOperands, matmul_type: tf.DType
) -> tuple[tf.Tensor, tf.Tensor]:
    type_name = "same" if matmul_type == operands.projected.dtype else matmul_type.name
    y, final_state, _, _ = raw_ops.keras_scan_cell_scan(
        *operands, **_arguments(run), kernel_gradient_type=type_name
    )
    return y, final_state


def _arguments(run: CellRun) -> dict[str, Any]:
    return run._asdict() | {"mask": as_list(run.mask)}


@gradient_of("CellScan")
def _gradient(op: tf.Operation, dy: tf.Tensor, d_final: tf.Tensor, *_: tf.Tensor) -> Gradients:
    inputs = in_this_graph(list(op.inputs))
    operands, (*masks, row_splits) = inputs[:4], inputs[4:]
    names = [tf.compat.as_str(op.get_attr(name)) for name in ("cell", "activation")]
    flags = [bool(op.get_attr(name)) for name in ("reverse", "padded")]
    run = CellRun(masks[0] if masks else None, row_splits, *names, *flags)
    type_name = tf.compat.as_str(op.get_attr("kernel_gradient_type"))
    matmul_type = dy.dtype if type_name == "same" else tf.as_dtype(type_name)

    def by_portable_form(dy: tf.Tensor, d_final: tf.Tensor, *operands: tf.Tensor) -> Gradients:
        return differentiate(
            lambda *given: portable.scan(run, CellOperands(*given)), operands, (dy, d_final)
        )

    # The kernel reads what the forward op kept, which no derivative can pass through.
    @tf.custom_gradient
    def by_kernel(*sources: tf.Tensor) -> tuple[Gradients, Callable[..., Gradients]]:
        def gradient(*cotangents: Any) -> Gradients:
            dense = list(map(tf.convert_to_tensor, cotangents))
            return differentiate(by_portable_form, sources, dense)

        dy, d_final, *operands = sources
        given = CellOperands(*operands)
        return _first_order(run, given, op.outputs, dy, d_final, matmul_type), gradient

    sources = [dy, d_final, *operands]
    # Eagerly, a loop is unrolled on the tape, where `tape.jacobian` can vectorize it.
    if private.tangents_of(sources) or (tf.executing_eagerly() and private.is_taped(sources)):
        return by_portable_form(*sources)
    return list(by_kernel(*sources))


def _first_order(
    run: CellRun,
    operands: CellOperands,
    outputs: list[tf.Tensor],
    dy: tf.Tensor,
    d_final: tf.Tensor,
    matmul_type: tf.DType,
) -> Gradients:
    y, _, gates, memo = outputs
    transposed = tf.transpose(operands.recurrent_kernel)
    d_projected, d_initial, d_bias, d_recurrent, previous = raw_ops.keras_scan_cell_scan_grad(
        gates, memo, y, dy, d_final, transposed, operands.initial_state, **_arguments(run)
    )
    d_terms = tf.cast(d_recurrent if run.cell == "gru" else d_projected, matmul_type)
    d_kernel = tf.cast(_kernel_gradient(run, previous, gates, d_terms), y.dtype)
    return [d_projected, d_kernel, tf.reduce_sum(d_bias, 0), d_initial]


def _kernel_gradient(
    run: CellRun, previous: tf.Tensor, gates: tf.Tensor, d_recurrent: tf.Tensor
) -> tf.Tensor:
    """What each gate read, times the gradient of its recurrent term, summed over the steps.

    The matmuls are in the type of `d_recurrent`.
    """

    def summed(read: tf.Tensor, d_terms: tf.Tensor) -> tf.Tensor:
        return tf.matmul(tf.cast(read, d_terms.dtype), d_terms, transpose_a=True)

    steps, count, units = tf.unstack(tf.shape(d_recurrent), 3)
    if run.mask is None and run.cell != "gru_reset_before":
        side_by_side = tf.reshape(d_recurrent, [steps, count * units])
        return tf.reshape(summed(previous, side_by_side), [units, count, units])
    d_gates = tf.unstack(d_recurrent, axis=1)
    read = [previous] * len(d_gates)
    if run.cell == "gru_reset_before":
        read[2] = previous * gates[:, 1]
    if run.mask is not None:
        masks = [spread_over_steps(mask, run.row_splits, steps) for mask in tf.unstack(run.mask)]
        read = [h * mask for h, mask in zip(read, masks, strict=True)]
    return tf.stack(list(map(summed, read, d_gates)), 1)
