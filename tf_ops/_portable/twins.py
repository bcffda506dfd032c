"""The portable form: each primitive in stock ops, by log-step doubling."""

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

import tensorflow as tf

from tf_ops._forms import adjoints
from tf_ops._forms.dtypes import identity_of, widened
from tf_ops._forms.primitives import Form, Route
from tf_ops._forms.steps import Steps, dimensions_around, shape_of
from tf_ops._portable import checks
from tf_ops._portable.factor import Factor
from tf_ops._tensorflow import private
from tf_ops._tensorflow.graphs import in_this_graph

Fields = tuple[tf.Tensor, ...]

_JOINS: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "sum": tf.add,
    "prod": tf.multiply,
    "max": lambda earlier, later: tf.where(
        (earlier > later) | adjoints.is_nan(earlier), earlier, later
    ),
    "min": lambda earlier, later: tf.where(
        (earlier < later) | adjoints.is_nan(earlier), earlier, later
    ),
}


def scan(combiner: str, x: tf.Tensor, route: Route, exclusive: bool) -> tf.Tensor:
    x, route = in_this_graph(checks.scan(x, None, route))
    if not x.dtype.is_floating:
        return _scan(combiner, x, route, exclusive)

    @tf.custom_gradient
    def forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        y = _scan(combiner, x, route, exclusive)
        return y, lambda dy: adjoints.scan(
            _for_gradients(), combiner, route, exclusive, x, y, tf.convert_to_tensor(dy)
        )

    return tf.cast(forward(widened(x)), x.dtype)


def recurrence(a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, route: Route) -> tf.Tensor:
    b, route = checks.scan(b, initial, route)
    a, b, initial, route = in_this_graph((a, b, initial, route))

    @tf.custom_gradient
    def forward(a: tf.Tensor, b: tf.Tensor, *initial: tf.Tensor) -> tuple[tf.Tensor, Any]:
        h = _recurrence(a, b, initial[0] if initial else None, route)
        return h, lambda dh: adjoints.recurrence(
            _for_gradients(), route, a, h, tf.convert_to_tensor(dh), *initial
        )

    return tf.cast(forward(*(widened(x) for x in (a, b, initial) if x is not None)), b.dtype)


def select(x: tf.Tensor, indices: tf.Tensor, axis: int, min_channels: int = 0) -> tf.Tensor:
    x = checks.select(x, axis, min_channels)
    outer, channels, inner = dimensions_around(x, axis)
    resolved = tf.where(indices < 0, indices + tf.cast(channels, indices.dtype), indices)
    # On any axis but the first, tf.gather's gradient is dense.
    view = tf.reshape(widened(x), shape_of([outer, channels, inner]))
    selected = tf.cast(tf.gather(view, resolved, axis=1), x.dtype)
    shape = tf.shape(x)
    is_axis = tf.equal(tf.range(tf.size(shape)), axis % tf.size(shape))
    result = tf.reshape(selected, tf.where(is_axis, tf.size(indices), shape))
    if x.shape.rank is not None:
        sizes = x.shape.as_list()
        sizes[axis] = indices.shape[0]
        result.set_shape(sizes)
    return result


def _for_gradients() -> Form:
    """Named directly, as a gradient may be traced after `portable()` has ended."""
    if private.is_saving():  # A saved gradient cannot hold custom gradients of its own.
        return cast(Form, SimpleNamespace(scan=_scan, recurrence=_recurrence))
    return cast(Form, sys.modules[__name__])


def _scan(combiner: str, x: tf.Tensor, route: Route, exclusive: bool) -> tf.Tensor:
    steps = Steps(x, route)
    y = _inclusive(combiner, steps, steps.view(x))
    return steps.restore(steps.previous(y, identity_of(combiner, y.dtype)) if exclusive else y)


def _recurrence(a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, route: Route) -> tf.Tensor:
    steps = Steps(b, route)
    gates, inputs = steps.view(a), steps.view(b)
    if initial is not None:
        inputs = tf.where(steps.takes_state(), gates * steps.spread(initial) + inputs, inputs)
    gates = tf.where(steps.opens, tf.zeros([], gates.dtype), gates)
    return steps.restore(_double(steps, (inputs, *Factor.of(gates)), _compose)[0])


def _inclusive(combiner: str, steps: Steps, x: tf.Tensor) -> tf.Tensor:
    if combiner == "logsumexp":
        maxima, sums, _, _ = adjoints.scaled_sums(_for_gradients(), steps, x)
        return maxima + tf.math.log(sums)
    if combiner == "prod" and x.dtype.is_floating:
        products = _double(steps, tuple(Factor.of(x)), _multiply)
        return Factor(*products).applied_to(tf.ones([], x.dtype))
    (y,) = _double(steps, (x,), lambda *pair: tuple(map(_JOINS[combiner], *pair)))
    return _without_dips(steps, x, y) if combiner == "sum" and x.dtype.is_floating else y


def _without_dips(steps: Steps, x: tf.Tensor, sums: tf.Tensor) -> tf.Tensor:
    """Each sum rounds in its own way, so one may lie below the last though no term is negative."""
    may_fall = tf.cast(tf.logical_not(x >= 0), x.dtype)
    fields = (tf.stop_gradient(sums), may_fall)
    peaks, may_fall = _double(steps, fields, lambda *pair: tuple(map(tf.maximum, *pair)))
    dips = tf.where(tf.equal(may_fall, 0) & (sums < peaks), peaks - sums, tf.zeros([], x.dtype))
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
        joined = join(tuple(steps.shift(field, distance) for field in fields), fields)
        fields = tuple(tf.where(complete, *pair) for pair in zip(fields, joined, strict=True))
        return distance * 2, complete | steps.shift(complete, distance), fields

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
