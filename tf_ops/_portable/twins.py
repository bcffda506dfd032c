"""The portable backend: each primitive in stock ops, by log-step doubling."""

import sys
from collections.abc import Callable
from typing import Any, cast

import tensorflow as tf

from tf_ops._backends import adjoints
from tf_ops._backends.dtypes import identity_of, widened
from tf_ops._backends.primitives import Backend, Layout
from tf_ops._backends.steps import Steps, dimensions_around, shape_of
from tf_ops._portable import checks
from tf_ops._tensorflow.graphs import in_this_graph

Fields = tuple[tf.Tensor, ...]

# Gradients name this backend directly, as they may be traced after `portable()` has ended.
_TWINS = cast(Backend, sys.modules[__name__])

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


def scan(combiner: str, x: tf.Tensor, layout: Layout, exclusive: bool) -> tf.Tensor:
    x, layout = in_this_graph(checks.scan(x, None, layout))

    def forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        steps = Steps(x, layout)
        y = widened(steps.view(x))
        if combiner == "logsumexp":
            maxima, sums, _, _ = adjoints.scaled_sums(_TWINS, steps, y)
            y = maxima + tf.math.log(sums)
        else:
            (y,) = _double(steps, (y,), lambda *pair: tuple(map(_JOINS[combiner], *pair)))
        y = steps.restore(steps.previous(y, identity_of(combiner, y.dtype)) if exclusive else y)
        return y, lambda dy: adjoints.scan(
            _TWINS, combiner, layout, exclusive, x, y, tf.convert_to_tensor(dy)
        )

    return tf.custom_gradient(forward)(x) if x.dtype.is_floating else forward(x)[0]


def recurrence(a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, layout: Layout) -> tf.Tensor:
    b, layout = checks.scan(b, initial, layout)
    a, b, initial, layout = in_this_graph((a, b, initial, layout))

    @tf.custom_gradient
    def forward(a: tf.Tensor, b: tf.Tensor, *initial: tf.Tensor) -> tuple[tf.Tensor, Any]:
        steps = Steps(b, layout)
        gates, inputs = widened(steps.view(a)), widened(steps.view(b))
        if initial:
            entered = gates * steps.spread(widened(*initial)) + inputs
            inputs = tf.where(steps.takes_state(), entered, inputs)
        gates = tf.where(steps.opens, tf.zeros([], gates.dtype), gates)
        h = steps.restore(_double(steps, (gates, inputs), _compose)[1])
        return h, lambda dh: adjoints.recurrence(
            _TWINS, layout, a, h, tf.convert_to_tensor(dh), *initial
        )

    return forward(a, b) if initial is None else forward(a, b, initial)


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


def _compose(earlier: Fields, later: Fields) -> Fields:
    (a1, b1), (a2, b2) = earlier, later
    return a2 * a1, a2 * b1 + b2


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
