"""Loops over rows for LiteRT alone. It can write part of a tensor, but with no gradient."""

import math
from typing import Any

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._loops import convertible
from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.assertions import valid_row_splits
from tf_ops._tensorflow.graphs import sizes_of
from tf_ops._tensorflow.private import overwritten
from tf_ops._tensorflow.ragged import longest, row_ids, row_lengths


def scan(
    step: convertible.RowStep, initial: Tensors, values: tf.Tensor, rows: Segments
) -> tuple[Tensors, Tensors]:
    """Each row's final states, and each step's outputs."""
    blank = tf.zeros([sizes_of(initial[0])[0], *sizes_of(values)[1:]], values.dtype)
    specs = [(sizes_of(y)[1:], y.dtype) for y in step(initial, blank)[1]]
    form = _in_phases if rows.width is None else _side_by_side
    return form(step, initial, values, rows, specs)


def _side_by_side(
    step: convertible.RowStep,
    initial: Tensors,
    values: tf.Tensor,
    rows: Segments,
    specs: list[convertible.Spec],
) -> tuple[Tensors, Tensors]:
    """For rows of one length."""
    count = sizes_of(initial[0])[0]
    by_row = tf.reshape(values, [count, rows.width, *sizes_of(values)[1:]])
    times = tf.range(rows.width - 1, -1, -1) if rows.reverse else tf.range(rows.width)

    def turn(states: Tensors, time: Tensors) -> tuple[Tensors, Tensors]:
        return step(states, tf.gather(by_row, time[0], axis=1))

    def by_rows(y: tf.Tensor) -> tf.Tensor:
        y = tf.reverse(y, [0]) if rows.reverse else y
        return _flat(tf.transpose(y, [1, 0, *range(2, y.shape.rank)]))

    finals, outputs = convertible.loop(turn, initial, [times], rows.width, _of_rows(count, specs))
    return finals, list(map(by_rows, outputs))


def _in_phases(
    step: convertible.RowStep,
    initial: Tensors,
    values: tf.Tensor,
    rows: Segments,
    specs: list[convertible.Spec],
) -> tuple[Tensors, Tensors]:
    """The rows go from the longest, and the batch is cut whenever half of it has ended.

    So there are few phases, and at most as many idle slots as steps.
    """
    steps = tf.shape(values)[0]
    splits = tf.cast(valid_row_splits(rows.row_splits, steps), tf.int32)
    firsts, stride = (splits[1:] - 1, -1) if rows.reverse else (splits[:-1], 1)
    lengths, order = tf.math.top_k(row_lengths(splits), tf.size(firsts))
    end = longest(lengths)

    def turn(states: Tensors, read: Tensors) -> tuple[Tensors, Tensors]:
        sources, is_real = read
        new, outputs = step(states, tf.gather(values, sources))
        return [_select_rows(is_real, *pair) for pair in zip(new, states, strict=True)], outputs

    def phase(
        start: tf.Tensor, used: tf.Tensor, first_slots: tf.Tensor, states: Tensors, slots: Tensors
    ) -> tuple[Any, ...]:
        count = tf.reduce_sum(tf.cast(lengths > start, tf.int32))
        own, turns = lengths[:count], lengths[(count - 1) // 2] - start
        times = tf.expand_dims(start + tf.range(turns), 1)
        sources = tf.gather(firsts, order[:count]) + stride * tf.minimum(times, own - 1)
        reads = [sources, tf.expand_dims(times < own, 2)]
        running = [state[:count] for state in states]
        running, outputs = convertible.loop(turn, running, reads, turns, _of_rows(count, specs))
        return (
            start + turns,
            used + turns * count,
            overwritten(first_slots, used + tf.range(turns) * count, start),
            [overwritten(*pair, 0) for pair in zip(states, running, strict=True)],
            [overwritten(old, _flat(y), used) for old, y in zip(slots, outputs, strict=True)],
        )

    states = [tf.gather(state, order) for state in initial]
    slots = [tf.zeros([2 * steps + 1, *sizes], dtype) for sizes, dtype in specs]
    _, _, first_slots, states, slots = tf.while_loop(
        lambda start, *_: start < end,
        phase,
        (0, 0, tf.zeros([end + 1], tf.int32), states, slots),
    )
    ranks = tf.scatter_nd(tf.expand_dims(order, 1), tf.range(tf.size(order)), tf.shape(order))
    row = row_ids(splits, steps)
    time = stride * (tf.range(steps) - tf.gather(firsts, row))
    slot = tf.gather(first_slots, time) + tf.gather(ranks, row)
    return [tf.gather(state, ranks) for state in states], [tf.gather(y, slot) for y in slots]


def _select_rows(condition: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """By a column with an entry for each row."""
    if x.shape.rank != 2:
        condition = tf.reshape(condition, [-1] + [1] * (x.shape.rank - 1))
    return tf.where(condition, x, y)


def _of_rows(count: Any, specs: list[convertible.Spec]) -> list[convertible.Spec]:
    return [([count, *sizes], dtype) for sizes, dtype in specs]


def _flat(y: tf.Tensor) -> tf.Tensor:
    """With its first two axes as one."""
    sizes = sizes_of(y)
    return tf.reshape(y, [math.prod(sizes[:2]), *sizes[2:]])
