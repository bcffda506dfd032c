"""Any step function across the rows of a ragged tensor."""

from typing import Any

import tensorflow as tf

from _keras_scan.arguments import as_flag
from tf_ops._loops.recomputing_loop import Loop
from tf_ops._loops.series import Blank, Series
from tf_ops._loops.step_function import FlatStep, StepFunction, ragged_leaves, refuse_forward_mode
from tf_ops._loops.xla_steps import must_unroll
from tf_ops._tensorflow import private, ragged
from tf_ops._tensorflow.arguments import Tensors, refuse_keras_tensors
from tf_ops._tensorflow.graphs import unrepeatable_ops
from tf_ops._tensorflow.private import without_autograph


@without_autograph
def scan_groups(fn: StepFunction, init: Any, groups: Any, reverse: bool = False) -> tuple[Any, Any]:
    """Runs `fn` on each row of `groups` in turn, though their sizes differ.

    Gradients reach `init`, `groups`, and whatever `fn` closes over. Under XLA, some stock ops are
    wrong on a group whose size varies. If `fn` uses one, the loop is unrolled where that is
    possible. Otherwise you get an error.

    >>> groups = tf.ragged.constant([[1.0, 2.0], [], [3.0]])
    >>> final, ys = tf_ops.scan_groups(lambda h, g: (h + tf.reduce_sum(g), h), 0.0, groups)
    >>> float(final), ys.numpy()
    (6.0, array([0., 3., 3.], dtype=float32))

    Args:
        fn: A function `fn(carry, group) -> (carry, y)`. It is traced once, for a group of any size,
            including 0. Both results may be nested, and keep their shapes from step to step.
        init: The first carry, or None if there is none.
        groups: A ragged tensor of shape `(groups, None, ...)`, or a nest of them with the same
            rows.
        reverse: Whether to start from the last group. Outputs stay aligned with groups.

    Returns:
        `(final, ys)`. `final` is the last carry, and `ys` has the shape `(groups, ...)`.

    Raises:
        ValueError: If `fn` draws random numbers or updates a variable. Steps are run again for the
            gradient, so they must give the same result twice.
    """
    refuse_keras_tensors("scan_groups", "call it from the `call` of a layer", init, groups)
    reverse = as_flag(reverse, "reverse")
    with tf.name_scope("scan_groups"):
        leaves = ragged_leaves(groups, "groups")
        splits = ragged.checked_row_splits(leaves[0])
        values = [leaf.values for leaf in leaves]
        step = FlatStep(fn, init, groups)
        traced = _trace(step, values)
        unrolls = tf.executing_eagerly() or (
            private.is_tracing_for_xla() and must_unroll(traced.graph, leaves[0].row_splits)
        )
        run = _run_unrolled if unrolls else _run_as_loop
        return step.pack(*run(traced, step.init, values, splits, reverse))


def _trace(step: FlatStep, values: Tensors) -> Any:
    traced = step.traced([leaf.shape for leaf in step.init], values)
    if unrepeatable := unrepeatable_ops(traced.graph):
        raise ValueError(
            "`fn` is recomputed for the gradient, so it must not draw random numbers or update "
            "a variable. Pass noise in with `groups`, and state in the carry. "
            f"Received: op {unrepeatable[0]}"
        )
    return traced


def _run_unrolled(
    traced: Any, carry: Tensors, values: Tensors, splits: tf.Tensor, reverse: bool
) -> tuple[Tensors, Tensors]:
    sizes, count = splits[1:] - splits[:-1], splits.shape[0] - 1
    if count == 0:
        return carry, [blank.zeros() for blank in _blank_outputs(traced, carry, values, splits)]
    groups = list(zip(*(tf.split(leaf, sizes, num=count) for leaf in values), strict=True))
    order = slice(None, None, -1 if reverse else 1)
    outputs = []
    for group in groups[order]:
        carry, y = traced(carry, list(group))
        outputs.append(y)
    return carry, [tf.stack(column) for column in zip(*outputs[order], strict=True)]


def _run_as_loop(
    traced: Any, carry: Tensors, values: Tensors, splits: tf.Tensor, reverse: bool
) -> tuple[Tensors, Tensors]:
    blanks = _blank_outputs(traced, carry, values, splits)
    if splits.shape[0] == 1:
        return carry, [blank.zeros() for blank in blanks]
    closure = private.capture_closure(traced)
    refuse_forward_mode("scan_groups", carry + values + closure)

    def step(carry: Tensors, group: Tensors, closure: Tensors) -> tuple[Tensors, Tensors, Tensors]:
        carry, y = private.call_with_closure(traced, carry + group, closure)
        return carry, y, []

    inputs = [Series(leaf, splits) for leaf in values]
    loop = Loop(step, tf.size(splits) - 1, reverse, private.is_tracing_for_xla())
    carry, ys, _ = loop.run(carry, inputs, closure, blanks, [])
    return carry, ys


def _blank_outputs(traced: Any, carry: Tensors, values: Tensors, splits: tf.Tensor) -> list[Blank]:
    """The shapes and types of the stacked `y`s."""
    count = tf.size(splits) - 1
    _, ys = traced.structured_outputs
    if all(y.shape.is_fully_defined() for y in ys):
        shapes = [tf.constant(y.shape.as_list(), tf.int32) for y in ys]
    else:
        _, ys = traced(carry, [leaf[: splits[tf.minimum(count, 1)]] for leaf in values])
        shapes = [tf.shape(y) for y in ys]
    known_count = splits[1:].shape[0]
    return [
        Blank.stack_of(y, shape, count, known_count) for y, shape in zip(ys, shapes, strict=True)
    ]
