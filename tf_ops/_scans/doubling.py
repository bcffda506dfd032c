"""Inclusive scans in stock ops, by log-step doubling."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from _keras_scan.scans import Scans
from tf_ops._scans import adjoints
from tf_ops._scans.factor import Factor
from tf_ops._scans.steps import Steps
from tf_ops._tensorflow.converters import may_be_converted, select, target_format

Fields = tuple[tf.Tensor, ...]


def joined(
    steps: Steps, x: tf.Tensor, join: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """The scan of any associative `join(earlier, later)`."""
    return _double(steps, (x,), lambda *pair: tuple(map(join, *pair)))[0]


def sums(form: Scans, steps: Steps, x: tf.Tensor) -> tf.Tensor:
    segments = steps.segments
    has_boundaries = segments.row_splits is not None or segments.segment_ids is not None
    if not has_boundaries and (wide := _type_for_stock_sum(x.dtype, steps.length)):
        return tf.cast(tf.cumsum(tf.cast(x, wide), 1, reverse=segments.reverse), x.dtype)
    if not x.dtype.is_floating:
        return joined(steps, x, tf.add)
    # A stretch's sum is the difference of two running ones, so it may be twice as large as any.
    has_room = adjoints.is_finite(2 * tf.reduce_sum(tf.abs(tf.stop_gradient(x))))
    down, up = (tf.cast(tf.where(has_room, 1.0, scale), x.dtype) for scale in (0.25, 4.0))
    return _without_dips(steps, x, joined(steps, x * down, tf.add) * up)


def products(form: Scans, steps: Steps, x: tf.Tensor) -> tf.Tensor:
    if x.dtype.is_integer:
        return joined(steps, x, tf.multiply)
    factors = _double(steps, tuple(Factor.of(x)), _multiply)
    return Factor(*factors).applied_to(tf.ones([], x.dtype))


def maxima(form: Scans, steps: Steps, x: tf.Tensor) -> tf.Tensor:
    return joined(steps, x, lambda a, b: select((a > b) | adjoints.is_nan(a), a, b))


def minima(form: Scans, steps: Steps, x: tf.Tensor) -> tf.Tensor:
    return joined(steps, x, lambda a, b: select((a < b) | adjoints.is_nan(a), a, b))


def logsumexps(form: Scans, steps: Steps, x: tf.Tensor) -> tf.Tensor:
    largest, scaled, _, _ = adjoints.scaled_sums(form, steps, x)
    return largest + tf.math.log(scaled)


def recurrence(steps: Steps, gates: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
    """The gates must be 0 where a segment opens."""
    return _double(steps, (inputs, *Factor.of(gates)), _compose)[0]


def _type_for_stock_sum(dtype: tf.DType, length: Any) -> tf.DType | None:
    """The one in which a format's own op, which adds in turn, is as precise as we promise."""
    if may_be_converted() and dtype.is_integer:
        return dtype
    if target_format() == "ONNX" and dtype.is_floating:
        return tf.float64
    is_short = isinstance(length, int) and length <= 32  # LiteRT has no float64.
    return dtype if target_format() == "LiteRT" and is_short else None


def _without_dips(steps: Steps, x: tf.Tensor, sums: tf.Tensor) -> tf.Tensor:
    """Each sum rounds in its own way, so one may lie below the last though no term is negative."""
    may_fall = tf.cast(tf.logical_not(x >= 0), x.dtype)
    fields = (tf.stop_gradient(sums), may_fall)
    peaks, may_fall = _double(steps, fields, lambda *pair: tuple(map(tf.maximum, *pair)))
    dips = select(tf.equal(may_fall, 0) & (sums < peaks), peaks - sums, tf.zeros([], x.dtype))
    return sums + tf.stop_gradient(dips)


def _multiply(earlier: Fields, later: Fields) -> Fields:
    return tuple(Factor(*earlier).times(Factor(*later)))


def _compose(earlier: Fields, later: Fields) -> Fields:
    """Of maps h -> a * h + b, each given as b and then the fields of a."""
    b = Factor(*later[1:]).applied_to(earlier[0]) + later[0]
    return b, *_multiply(earlier[1:], later[1:])


def _double(steps: Steps, fields: Fields, join: Callable[[Fields, Fields], Fields]) -> Fields:
    """Joins each step with the one 1, 2, 4, ... before it, until it has reached its opening."""

    def extend(distance: Any, complete: tf.Tensor, fields: Fields) -> tuple[Any, tf.Tensor, Fields]:
        earlier, earlier_is_complete = steps.shift((fields, complete), distance)
        joined = join(earlier, fields)
        fields = tuple(select(complete, *pair) for pair in zip(fields, joined, strict=True))
        return distance * 2, complete | earlier_is_complete, fields

    state: tuple[Any, tf.Tensor, Fields] = (1, steps.opens, fields)
    if isinstance(steps.length, int):
        while state[0] < steps.length:
            state = extend(*state)
        return state[2]
    any_view = tf.TensorShape([None] * 3)
    _, _, fields = tf.while_loop(
        lambda distance, *_: tf.cast(distance, tf.int64) < steps.length,
        extend,
        state,
        shape_invariants=(tf.TensorShape([]), any_view, (any_view,) * len(fields)),
        maximum_iterations=31,
    )
    return fields


# Each takes the form to use for the other scans that it is made of.
SCANS = {"sum": sums, "prod": products, "max": maxima, "min": minima, "logsumexp": logsumexps}
