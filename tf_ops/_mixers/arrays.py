"""TensorFlow's `Arrays` for the chunks, in ops that convert and that keep a GPU from waiting."""

import contextvars
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from _keras_scan.chunks.arrays import Named
from tf_ops._loops.recomputing_loop import Loop, Step
from tf_ops._loops.series import Blank, Series
from tf_ops._loops.step_function import refuse_forward_mode
from tf_ops._tensorflow import private
from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.converters import may_be_converted, select
from tf_ops._tensorflow.graphs import at_least_one, on_host, sizes_of
from tf_ops._tensorflow.ragged import count_up_to

__all__ = ["count_up_to", "on_host"]

arange = tf.range
cast = tf.cast
concatenate = tf.concat
cumsum = tf.cumsum
equal = tf.equal
exp = tf.exp
expand_dims = tf.expand_dims
max = tf.reduce_max
maximum = tf.maximum
minimum = tf.minimum
needs_static_shapes = private.is_tracing_for_xla
reshape = tf.reshape
shape = sizes_of
sum = tf.reduce_sum
take = tf.gather
transpose = tf.transpose
where = select
zeros = tf.zeros
zeros_like = tf.zeros_like

_is_saving_a_gradient = contextvars.ContextVar("is_saving_a_gradient", default=False)


def take_or_zeros(x: tf.Tensor, indices: tf.Tensor, is_taken: tf.Tensor) -> tf.Tensor:
    is_taken = tf.reshape(is_taken, [-1] + [1] * (x.shape.rank - 1))
    return select(is_taken, tf.gather(at_least_one(x, 0, 0), indices), 0)


def matmul(
    a: tf.Tensor, b: tf.Tensor, dtype: Any, transpose_a: bool, transpose_b: bool
) -> tf.Tensor:
    product = tf.matmul(tf.cast(a, dtype), tf.cast(b, dtype), transpose_a, transpose_b)
    return tf.cast(product, b.dtype)


def with_gradient(
    function: Callable[..., tf.Tensor], gradient: Callable[..., Any], *arrays: tf.Tensor
) -> tf.Tensor:
    # A saved gradient cannot hold custom gradients of its own, and tangents need none.
    if _is_saving_a_gradient.get() or private.tangents_of(arrays):
        return function(*arrays)

    @tf.custom_gradient
    def forward(*arrays: tf.Tensor) -> tuple[tf.Tensor, Any]:
        result = function(*arrays)

        def backward(cotangent: tf.Tensor) -> list[tf.Tensor | None]:
            token = _is_saving_a_gradient.set(private.is_saving())
            try:
                gradients = gradient(tf.convert_to_tensor(cotangent), result, *arrays)
            finally:
                _is_saving_a_gradient.reset(token)
            return [*gradients, *[None] * (len(arrays) - len(gradients))]

        return result, backward

    return forward(*map(tf.identity, arrays))


def scan(step: Callable[..., Any], carry: tf.Tensor, inputs: Named, shapes: Named) -> Named:
    lanes = sizes_of(carry)[0]
    rounds = sizes_of(next(iter(inputs.values())))[0] // lanes
    part_shapes = {name: [lanes, *sizes_of(x)[1:]] for name, x in inputs.items()}

    # The loop holds each part as a vector, since LiteRT takes no more than five axes.
    def flat_step(carries: Tensors, parts: Tensors, _: Tensors) -> tuple[Tensors, ...]:
        part = dict(zip(inputs, map(tf.reshape, parts, part_shapes.values()), strict=True))
        new_carry, outputs = step(carries[0], part)
        return [new_carry], [tf.reshape(outputs[name], [-1]) for name in shapes], []

    by_round = [tf.reshape(x, [rounds, math.prod(part_shapes[name])]) for name, x in inputs.items()]
    widths = [lanes * math.prod(sizes[1:]) for sizes in shapes.values()]
    if tf.executing_eagerly() or may_be_converted():
        outputs = _in_lists(flat_step, carry, by_round, rounds, widths)
    else:
        refuse_forward_mode("matrix_recurrence", by_round)
        spec = tf.TensorSpec([None, None], carry.dtype)
        blanks = [Blank(tf.stack([rounds, width]), spec) for width in widths]
        loop = Loop(flat_step, tf.convert_to_tensor(rounds), False, private.is_tracing_for_xla())
        _, outputs, _ = loop.run([carry], list(map(Series, by_round)), [], blanks, [])
    return dict(zip(shapes, map(tf.reshape, outputs, shapes.values()), strict=True))


def _in_lists(step: Step, carry: tf.Tensor, inputs: Tensors, rounds: Any, widths: Any) -> Tensors:
    def new_list(dtype: tf.DType) -> tf.TensorArray:
        return tf.TensorArray(dtype, rounds, element_shape=[None])

    waiting = [new_list(x.dtype).unstack(x) if x.dtype.is_floating else x for x in inputs]

    def body(done: tf.Tensor, old: tf.Tensor, lists: list[tf.TensorArray]) -> Any:
        parts = [tf.gather(x, done) if tf.is_tensor(x) else x.read(done) for x in waiting]
        (new,), outputs, _ = step([old], parts, [])
        new.set_shape(old.shape)
        return done + 1, new, [items.write(done, y) for items, y in zip(lists, outputs, strict=True)]

    start = 0, carry, [new_list(carry.dtype) for _ in widths]
    *_, lists = tf.while_loop(lambda done, *_: done < rounds, body, start)
    return [items.stack() for items in lists]
