"""A cell's loop from stock ops, which have derivatives of every order."""

import functools
from collections.abc import Callable

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._dispatch.apply import register
from tf_ops._loops.any_rows import RowLoop
from tf_ops._tensorflow.arguments import Tensors

_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "tanh": tf.tanh,
    "relu": tf.nn.relu,
    "linear": lambda x: x,
}


def cell_scan(
    projected: tf.Tensor,
    recurrent_kernel: tf.Tensor,
    bias: tf.Tensor,
    initial_state: tf.Tensor,
    segments: Segments,
    cell: str,
    activation: str,
    mask: tf.Tensor | None = None,
    kernel_gradient_type: str = "same",  # Only the kernel's gradient has a choice.
    needs_outputs: bool = True,
) -> tuple[tf.Tensor, tf.Tensor]:
    """`y` and the final states. The op's later results are residuals for its own gradient."""
    units, gates, _ = recurrent_kernel.shape
    masks = [] if mask is None else tf.unstack(tf.stop_gradient(mask))
    # Gates share a product if they read the same values.
    widths = [1] * gates if masks else [2, 1] if cell == "gru_reset_before" else [gates]
    kernels = tf.split(tf.reshape(recurrent_kernel, [units, -1]), [units * w for w in widths], 1)
    biases = tf.unstack(tf.reshape(bias, [-1, gates * units]))
    inputs = tf.reshape(projected, [-1, gates * units]) + biases[0]
    loop = RowLoop(functools.partial(_step, cell, activation), segments, needs_outputs)
    y, final = loop.run(inputs, [biases[-1], *kernels], tf.unstack(initial_state), masks)
    return y, tf.stack(final)


def _step(
    cell: str, activation: str, x: tf.Tensor, weights: Tensors, states: Tensors, masks: Tensors
) -> Tensors:
    """The new states. `weights` holds the last bias, and then the kernels."""
    (bias, *kernels), h, activate = weights, states[0], _ACTIVATIONS[activation]

    def product(read: tf.Tensor, which: slice = slice(None)) -> tf.Tensor:
        sources = [read * mask for mask in masks[which]] or [read]
        return tf.concat(list(map(tf.matmul, sources, kernels[which])), 1)

    if cell == "simple_rnn":
        return [activate(x + product(h))]
    if cell == "lstm":
        admit, forget, candidate, output = tf.split(x + product(h), 4, 1)
        memory = tf.sigmoid(forget) * states[1] + tf.sigmoid(admit) * activate(candidate)
        return [tf.sigmoid(output) * activate(memory), memory]
    widths = [2 * h.shape[1], h.shape[1]]
    gate_inputs, candidate_input = tf.split(x, widths, 1)
    if cell == "gru":
        gate_terms, term = tf.split(product(h) + bias, widths, 1)
        update, reset = tf.split(tf.sigmoid(gate_inputs + gate_terms), 2, 1)
        term *= reset
    else:
        update, reset = tf.split(tf.sigmoid(gate_inputs + product(h, slice(-1))), 2, 1)
        term = product(reset * h, slice(-1, None))
    return [update * h + (1 - update) * activate(candidate_input + term)]


register("CellScan", cell_scan, has_forward_mode=False)
