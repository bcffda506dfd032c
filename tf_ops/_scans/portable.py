"""The portable form: each op in stock ones, with its checks and its gradient."""

from typing import Any

import tensorflow as tf

from _keras_scan.combiners import COMBINERS
from _keras_scan.scans import Scans
from _keras_scan.segments import Segments
from tf_ops._dispatch.apply import register
from tf_ops._scans import adjoints, checks, doubling
from tf_ops._scans.entry import Entry
from tf_ops._scans.steps import Steps
from tf_ops._tensorflow import private
from tf_ops._tensorflow.converters import select, unquantized
from tf_ops._tensorflow.dtypes import widened
from tf_ops._tensorflow.graphs import in_this_graph


def scan(
    combiner: str,
    x: tf.Tensor,
    segments: Segments,
    exclusive: bool,
    initial_state: tf.Tensor | None = None,
) -> tf.Tensor:
    x, segments = checks.scan(x, initial_state, segments)
    return _scan_from(initial_state, combiner, x, segments, exclusive)


def _scan_from(
    initial: tf.Tensor | None, combiner: str, x: tf.Tensor, segments: Segments, exclusive: bool
) -> tf.Tensor:
    if initial is None:
        return _scan_with_gradient(combiner, x, segments, exclusive)
    x, segments = in_this_graph((x, segments))
    steps = Steps(x, segments)
    entry = Entry(_UNCHECKED, combiner, steps, widened(steps.view(x)), widened(initial))
    y = _scan_with_gradient(combiner, entry.x, steps.segments, exclusive)
    return steps.restore(entry.put_first(entry.pairs[0], y) if exclusive else y)


def _scan_with_gradient(
    combiner: str, x: tf.Tensor, segments: Segments, exclusive: bool
) -> tf.Tensor:
    x, segments = in_this_graph((x, segments))
    if x.dtype.is_integer:
        return _scan(combiner, x, segments, exclusive)

    @tf.custom_gradient
    def forward(x: tf.Tensor) -> tuple[tf.Tensor, Any]:
        y = unquantized(lambda x: _scan(combiner, x, segments, exclusive), x)
        arguments = COMBINERS[combiner], segments, exclusive, x, y
        return y, lambda dy: adjoints.scan(_for_gradients(), *arguments, tf.convert_to_tensor(dy))

    return tf.cast(forward(widened(x)), x.dtype)


def indexed_scan(
    combiner: str,
    x: tf.Tensor,
    segments: Segments,
    exclusive: bool,
    initial_state: tf.Tensor | None,
) -> tuple[tf.Tensor, tf.Tensor]:
    x, segments = checks.scan(x, initial_state, segments)
    steps, wide = Steps(x, segments), widened(x)
    best = _scan_from(initial_state, combiner, wide, segments, False)
    wins = steps.view(tf.equal(wide, best) | adjoints.is_nan(wide))

    # The latest winner is the running maximum of the winners' turns.
    length = tf.cast(steps.length, tf.int32)
    turns = tf.range(length)[:, tf.newaxis]
    turns = length - 1 - turns if segments.reverse else turns
    latest = _scan("max", tf.where(wins, turns, -1), steps.segments, False)
    latest = steps.previous(latest, -1) if exclusive else latest
    indices = tf.cast(length - 1 - latest if segments.reverse else latest, tf.int64)
    if (splits := segments.row_splits) is not None:
        starts = tf.gather(splits, steps.row_ids)
        indices -= tf.cast(starts, tf.int64)[:, tf.newaxis]
    indices = tf.reshape(tf.where(latest < 0, tf.constant(-1, tf.int64), indices), tf.shape(x))
    indices.set_shape(x.shape)
    y = (
        _scan_from(initial_state, combiner, x, segments, True)
        if exclusive
        else tf.cast(best, x.dtype)
    )
    return y, indices


def recurrence(
    a: tf.Tensor, b: tf.Tensor, initial_state: tf.Tensor | None, segments: Segments
) -> tf.Tensor:
    b, segments = checks.scan(checks.with_gates(b, a), initial_state, segments)
    return _recurrence_with_gradient(a, b, initial_state, segments)


def _recurrence_with_gradient(
    a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, segments: Segments
) -> tf.Tensor:
    a, b, initial, segments = in_this_graph((a, b, initial, segments))

    @tf.custom_gradient
    def forward(a: tf.Tensor, b: tf.Tensor, *initial: tf.Tensor) -> tuple[tf.Tensor, Any]:
        h = unquantized(lambda a, b, h0=None: _recurrence(a, b, h0, segments), a, b, *initial)
        return h, lambda dh: adjoints.recurrence(
            _for_gradients(), segments, a, h, tf.convert_to_tensor(dh), *initial
        )

    return tf.cast(forward(*(widened(x) for x in (a, b, initial) if x is not None)), b.dtype)


# For the scans that a checked one is made of.
_UNCHECKED = Scans(_scan_with_gradient, _recurrence_with_gradient)


def _for_gradients() -> Scans:
    """Named directly, as a gradient may be traced after `portable()` has ended."""
    if private.is_saving():  # A saved gradient cannot hold custom gradients of its own.
        return Scans(_scan, _recurrence)
    return _UNCHECKED


def _scan(combiner: str, x: tf.Tensor, segments: Segments, exclusive: bool) -> tf.Tensor:
    steps = Steps(x, segments)
    identity = COMBINERS[combiner].identity_in(x.dtype.name)
    y = doubling.SCANS[combiner](_for_gradients(), steps, steps.view(x))
    return steps.restore(steps.previous(y, identity) if exclusive else y)


def _recurrence(
    a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, segments: Segments
) -> tf.Tensor:
    steps = Steps(b, segments)
    gates, inputs = steps.view(adjoints.expanded(a, b)), steps.view(b)
    if initial is not None:
        inputs = select(steps.takes_state(), gates * steps.spread(initial) + inputs, inputs)
    gates = select(steps.opens, tf.zeros([], gates.dtype), gates)
    return steps.restore(doubling.recurrence(steps, gates, inputs))


register("Scan", scan, derivatives_use=["LinearRecurrence"])
register("ScanV2", scan, derivatives_use=["LinearRecurrence"])
register("IndexedScan", indexed_scan, derivatives_use=["LinearRecurrence"])
register("LinearRecurrenceV2", recurrence, derivatives_use=["Scan"])
