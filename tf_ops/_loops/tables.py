"""Keeps a loop's gradient for an embedding table sparse until the loop has ended.

A `tf.while_loop` adds each step's gradient to a dense sum, at the cost of the whole table a step.
Here the loop carries *taps*: empty stacks, whose gradients are stacks too. Each backward step
pushes its rows and their indices there, and the dense gradient is made once, from all of them.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._loops import stacks
from tf_ops._loops.step_function import FlatStep
from tf_ops._tensorflow import private
from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.graphs import with_inner_operations

_INDEX_TYPE = tf.float64  # Integers have no gradient to travel as.


def reads_a_table(operations: list[tf.Operation]) -> bool:
    return any(
        op.type in ("GatherV2", "ResourceGather") and op.outputs[0].dtype.is_floating
        for op in with_inner_operations(operations)
    )


class TableReader:
    """A step as a function of what it closes over, with two taps for each possible table."""

    def __init__(self, step: FlatStep, carry: Tensors, x: Tensors) -> None:
        self._traced = step.traced([stacks.any_rows(leaf) for leaf in carry], x, autograph=False)
        self._closure = private.capture_closure(self._traced)
        values = enumerate(map(private.value_of, self._closure))
        tables = {i: value for i, value in values if value.dtype.is_floating and value.shape.rank}
        self._places = list(tables)
        self.taps = [
            stacks.split(seed, tf.zeros([0], tf.int64))
            for table in tables.values()
            for seed in _no_rows_of(table)
        ]

    def step_through(self, taps: Tensors) -> tuple[Callable[..., Any], Tensors]:
        """Within the loop: the step, and the taps to pass on."""
        closure, taps = list(self._closure), list(taps)
        for i, place in enumerate(self._places):
            given = [
                tf.compat.v1.get_default_graph().capture(closure[place]),
                *taps[2 * i : 2 * i + 2],
            ]
            with private.overriding_gradients({"IdentityN": _divert_rows}):
                passed = tf.identity_n(given)
            for source, copy in zip(given, passed, strict=True):
                private.copy_handle_data(source, copy)
            closure[place], *taps[2 * i : 2 * i + 2] = passed
        return lambda carry, x: private.call_with_closure(self._traced, carry + x, closure), taps


@tf.custom_gradient
def _no_rows_of(table: tf.Tensor) -> tuple[Tensors, Callable[..., tf.Tensor]]:
    def gradient(rows: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(rows, tf.cast(indices, tf.int64), tf.shape(table)[0])

    rows = tf.zeros(tf.concat([[0], tf.shape(table)[1:]], 0), table.dtype)
    # Their gradients have more entries than they do, so their sizes must not be known.
    return [
        tf.compat.v1.placeholder_with_default(rows, stacks.any_rows(table)),
        tf.compat.v1.placeholder_with_default(tf.zeros([0], _INDEX_TYPE), [None]),
    ], gradient


def _divert_rows(op: tf.Operation, d_table: Any, rows: tf.Tensor, indices: tf.Tensor) -> list[Any]:
    if not isinstance(d_table, tf.IndexedSlices):
        return [d_table, rows, indices]
    new_indices = tf.cast(d_table.indices, _INDEX_TYPE)
    return [None, stacks.push(rows, d_table.values), stacks.push(indices, new_indices)]
