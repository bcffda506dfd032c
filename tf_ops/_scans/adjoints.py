"""Every gradient as a formula over one form's scans.

For h[t] = a[t] h[t-1] + b[t], the adjoint is l[t] = dh[t] + a[t+1] l[t+1]: the same recurrence, run
backwards. Each scan's gradient is an instance. The fused gradient kernels are differentiated
through these formulas, and the portable forms use them as their gradients.
Complex factors are conjugated, as TensorFlow has it.
"""

import numpy as np
import tensorflow as tf

from _keras_scan.combiners import Combiner
from _keras_scan.scans import Scans
from _keras_scan.segments import Segments
from tf_ops._scans.entry import ACROSS_PAIRS, Entry
from tf_ops._scans.steps import Steps
from tf_ops._tensorflow.converters import select
from tf_ops._tensorflow.dtypes import widened
from tf_ops._tensorflow.private import is_tracing_for_xla


def scan(
    form: Scans,
    combiner: Combiner,
    segments: Segments,
    exclusive: bool,
    x: tf.Tensor,
    y: tf.Tensor,
    dy: tf.Tensor,
    initial: tf.Tensor | None = None,
) -> list[tf.Tensor]:
    """The gradients for x and any initial state of y = scan(x, initial)."""
    if initial is None:
        return [_scan_without_state(form, combiner, segments, exclusive, x, y, dy)]
    steps = Steps(x, segments)
    x, y, dy = (widened(steps.view(tensor)) for tensor in (x, y, dy))
    entry = Entry(form, combiner.name, steps, x, widened(initial))
    dx = _scan_without_state(form, combiner, steps.segments, exclusive, entry.x, y, dy)
    d_firsts = steps.collect(dx)
    d_joined = tf.stack([tf.zeros_like(d_firsts), d_firsts])
    d_pairs = _scan_without_state(
        form, combiner, ACROSS_PAIRS, False, entry.pairs, entry.joined, d_joined
    )
    d_initial = d_pairs[0] + steps.collect(dy) if exclusive else d_pairs[0]
    return [steps.restore(entry.put_first(d_pairs[1], dx)), steps.restore(d_initial, like=initial)]


def _scan_without_state(
    form: Scans,
    combiner: Combiner,
    segments: Segments,
    exclusive: bool,
    x: tf.Tensor,
    y: tf.Tensor,
    dy: tf.Tensor,
) -> tf.Tensor:
    if (gradient := GRADIENTS[combiner.name]) is None:
        return form.scan(combiner.name, dy, segments.reversed(), exclusive)
    steps = Steps(x, segments)
    x, y, dy = (widened(steps.view(tensor)) for tensor in (x, y, dy))
    if exclusive:  # The inclusive scan, one step late. A segment's last input reaches no output.
        x = tf.where(steps.closes, combiner.identity_in(x.dtype.name), x)
        y, dy = steps.next(y, 0), steps.next(dy, 0)
    dx = gradient(form, steps, x, y, dy)
    return steps.restore(_zero_where(steps.closes, dx) if exclusive else dx)


def recurrence(
    form: Scans,
    segments: Segments,
    a: tf.Tensor,
    h: tf.Tensor,
    dh: tf.Tensor,
    initial: tf.Tensor | None = None,
) -> list[tf.Tensor]:
    """The gradients for a, b and any initial state of h = recurrence(a, b, initial)."""
    steps = Steps(h, segments)
    gates, before, dh = (widened(steps.view(tensor)) for tensor in (expanded(a, h), h, dh))
    gates = tf.math.conj(gates)
    adjoint = _adjoint(form, steps, gates, dh)
    before, unread = steps.previous(before, 0), steps.opens
    d_initial = []
    if initial is not None:
        enters = steps.takes_state()
        before, unread = tf.where(enters, steps.spread(widened(initial)), before), unread & ~enters
        d_initial = [steps.restore(steps.collect(gates) * steps.collect(adjoint), like=initial)]
    shares = _product_or_zero(_zero_where(unread, adjoint), tf.math.conj(before))
    da = _summed_as(a, tf.reshape(shares, tf.shape(h)))
    return [steps.restore(da, like=a), steps.restore(adjoint), *d_initial]


def expanded(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """The gates in the shape of `b`. They are widened, as their gradient may be a sum."""
    is_whole = a.shape.is_fully_defined() and a.shape == b.shape
    return widened(a) if is_whole else tf.broadcast_to(widened(a), tf.shape(b))


def _summed_as(like: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    if like.shape.is_fully_defined() and like.shape == shares.shape:
        return shares
    if is_tracing_for_xla() and like.shape.rank:  # Data may decide a size, but not which axes sum.
        rank, sizes = like.shape.rank, tf.shape(like)
        shares = tf.pad(shares, [[0, 1]] * rank)  # An empty axis has a sum too.
        for axis in range(rank):
            shares = tf.where(sizes[axis] == 1, tf.reduce_sum(shares, axis, keepdims=True), shares)
        return tf.slice(shares, [0] * rank, sizes)
    axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(like), s1=tf.shape(shares))
    return tf.reduce_sum(shares, axes)


def scaled_sums(
    form: Scans, steps: Steps, x: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """Logsumexp as m + log(s): gives m, s, and the gates and terms of s's recurrence."""
    # m + log(s) does not depend on the choice of m, so m needs no gradient of any order.
    m = tf.stop_gradient(form.scan("max", tf.stop_gradient(x), steps.segments, False))
    gates, terms = _exp_of_gap(select(steps.opens, m, steps.shift(m)), m), _exp_of_gap(x, m)
    return m, form.recurrence(gates, terms, None, steps.segments), gates, terms


def is_nan(x: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(x, x)  # LiteRT has no IsNan.


def is_finite(x: tf.Tensor) -> tf.Tensor:
    return ~is_nan(x - x)  # A constant infinity would not survive LiteRT's converter.


def _exp_of_gap(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    same_infinity = tf.equal(low, high) & ~is_finite(high)
    return tf.exp(_zero_where(same_infinity, low - high))


def _zero_where(condition: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return select(condition, tf.zeros([], x.dtype), x)


def _product_or_zero(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """A 0 wins over an infinity, as that may be a finite value that overflowed."""
    clashes = is_nan(x * y) & ~is_nan(x) & ~is_nan(y) & (tf.equal(x, 0) | tf.equal(y, 0))
    return _zero_where(clashes, x) * _zero_where(clashes, y)


def _adjoint(form: Scans, steps: Steps, gates: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    return form.recurrence(steps.next(gates, 0), dy, None, steps.segments.reversed())


def product(form: Scans, steps: Steps, x: tf.Tensor, y: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    adjoint = _adjoint(form, steps, tf.math.conj(x), dy)
    return _product_or_zero(adjoint, tf.math.conj(steps.previous(y, 1)))


def extremum(form: Scans, steps: Steps, x: tf.Tensor, y: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    wins = tf.equal(x, y) | is_nan(x)
    gates = tf.expand_dims(steps.next(tf.cast(~wins, x.dtype), 0), 2)
    # A gate of 0 would turn an infinite dy into NaN for earlier winners, so count those apart.
    infinities = (np.inf, -np.inf)
    terms = [tf.cast((dy == infinity) | is_nan(dy), x.dtype) for infinity in infinities]
    terms.append(tf.where(tf.math.is_finite(dy), dy, 0))
    sums = form.recurrence(gates, tf.stack(terms, 2), None, steps.segments.reversed())
    *counts, finite = tf.unstack(sums, 3, axis=2)
    for count, infinity in zip(counts, infinities, strict=True):
        finite += tf.where(count > 0, tf.constant(infinity, x.dtype), 0)
    return _zero_where(~wins, finite)


def logsumexp(form: Scans, steps: Steps, x: tf.Tensor, y: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    _, sums, gates, terms = scaled_sums(form, steps, x)
    return _zero_where(tf.equal(x, -np.inf), terms * _adjoint(form, steps, gates, dy / sums))


# `dx` from the `x`, `y` and `dy` of an inclusive scan. A linear scan has none: its gradient is the
# same scan, run the other way.
GRADIENTS = {"sum": None, "prod": product, "max": extremum, "min": extremum, "logsumexp": logsumexp}
