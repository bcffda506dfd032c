"""The five running reductions."""

from typing import Any

import tensorflow as tf

from tf_ops import _ragged
from tf_ops._combiners import COMBINERS
from tf_ops._forms import choice
from tf_ops._forms.dtypes import NATIVE_FLOATS, NATIVE_INTEGERS
from tf_ops._forms.primitives import Route
from tf_ops._functions.arguments import (
    Values,
    as_axis,
    as_flag,
    as_segment_ids,
    as_values,
    refuse_keras_tensors,
)
from tf_ops._tensorflow.graphs import name_scope
from tf_ops._tensorflow.private import without_autograph


@without_autograph
def cumsum(
    x: Any,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    *,
    segment_ids: Any = None,
) -> Values:
    """The running sum of `x` along `axis`.

    >>> tf_ops.cumsum([1, 2, 3, 4], segment_ids=[0, 0, 1, 1]).numpy()
    array([1, 3, 3, 7], dtype=int32)
    >>> tf_ops.cumsum(tf.ragged.constant([[1.0, 2.0], [], [3.0]]), axis=1)
    <tf.RaggedTensor [[1.0, 3.0], [], [3.0]]>

    Args:
        x: A tensor, a ragged tensor, a variable, or a list of tensors to stack on axis 0. Floats,
            integers, complex numbers, or booleans, which count as int32.
        axis: An integer or a constant tensor. For ragged `x`, the innermost ragged axis, a dense
            axis inside it, or an outer axis whose inner ragged axes are uniform in fact.
        exclusive: Whether each output leaves out its own step. The first is then 0.
        reverse: Whether to run from the end. Outputs stay aligned with inputs.
        name: A name scope for the ops.
        segment_ids: Integers of shape `x.shape[:axis + 1]`, for dense `x`. The scan restarts
            wherever an id differs from its neighbour's.

    Returns:
        A tensor with the shape and type of `x`, ragged if `x` is.
    """
    return scan("sum", x, axis, exclusive, reverse, name, segment_ids)


@without_autograph
def cumprod(
    x: Any,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    *,
    segment_ids: Any = None,
) -> Values:
    """The running product, with the arguments of `cumsum`. The first exclusive output is 1.

    Its gradient never divides, so it is exact at zeros.

    >>> tf_ops.cumprod(tf.ragged.constant([[2, 3], [], [4]]), axis=1)
    <tf.RaggedTensor [[2, 6], [], [4]]>
    """
    return scan("prod", x, axis, exclusive, reverse, name, segment_ids)


@without_autograph
def cummax(
    x: Any,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    *,
    segment_ids: Any = None,
) -> Values:
    """The running maximum, with the arguments of `cumsum`.

    The first exclusive output is -inf, or an integer type's minimum. The latest of tied values
    takes the gradient.

    >>> tf_ops.cummax([1, 3, 2, 4]).numpy()
    array([1, 3, 3, 4], dtype=int32)
    """
    return scan("max", x, axis, exclusive, reverse, name, segment_ids)


@without_autograph
def cummin(
    x: Any,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    *,
    segment_ids: Any = None,
) -> Values:
    """The running minimum, with the arguments of `cumsum`.

    The first exclusive output is +inf, or an integer type's maximum. The latest of tied values
    takes the gradient.

    >>> tf_ops.cummin([3.0, 1.0, 2.0], exclusive=True).numpy()
    array([inf,  3.,  1.], dtype=float32)
    """
    return scan("min", x, axis, exclusive, reverse, name, segment_ids)


@without_autograph
def cumlogsumexp(
    x: Any,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    *,
    segment_ids: Any = None,
) -> Values:
    """The running `log(sum(exp(x)))` of floats, with the arguments of `cumsum`.

    The first exclusive output is -inf. Inputs of -inf are ignored, and their gradient is 0.

    >>> tf_ops.cumlogsumexp([float("-inf"), 0.0, 0.0]).numpy().round(3)
    array([ -inf, 0.   , 0.693], dtype=float32)
    """
    return scan("logsumexp", x, axis, exclusive, reverse, name, segment_ids)


def scan(
    combiner: str,
    x: Any,
    axis: Any,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    segment_ids: Any = None,
) -> Values:
    """Any of the above, by its combiner's name."""
    exclusive, reverse = as_flag(exclusive, "exclusive"), as_flag(reverse, "reverse")
    remedy = f"use the layer `keras_layers.{COMBINERS[combiner].layer}`"
    refuse_keras_tensors("cum" + combiner, remedy, x, segment_ids)
    with name_scope(name, "cum" + combiner):
        x = as_values(x)
        axis = as_axis(axis, x.shape)
        segment_ids = as_segment_ids(segment_ids, x, axis)
        flat = _ragged.flatten(x, axis)
        route = Route(flat.axis, reverse, flat.row_splits, segment_ids)
        return flat.restore(_scan_any_type(combiner, flat.values, route, exclusive))


def result_type(combiner: str, dtype: tf.DType) -> tf.DType:
    """The type that scanning `dtype` gives. Raises TypeError if it cannot be scanned."""
    record = COMBINERS[combiner]
    if dtype in NATIVE_FLOATS or (dtype.is_complex and record.takes_complex):
        return dtype
    if record.takes_integers and (dtype.is_bool or dtype in _INTEGERS):
        return tf.int32 if dtype.is_bool else dtype
    wanted = "floats"
    if record.takes_integers:
        wanted = "numbers or booleans" if record.takes_complex else "real numbers or booleans"
    raise TypeError(f"`x` of cum{combiner} must hold {wanted}. Received: dtype={dtype.name}")


_INTEGERS = NATIVE_INTEGERS | {tf.int8, tf.int16, tf.uint8, tf.uint16, tf.uint32, tf.uint64}


def _scan_any_type(combiner: str, x: tf.Tensor, route: Route, exclusive: bool) -> tf.Tensor:
    run = choice.current().scan
    if x.dtype in NATIVE_FLOATS:
        return run(combiner, x, route, exclusive)
    dtype = result_type(combiner, x.dtype)
    if dtype in NATIVE_INTEGERS:
        return run(combiner, tf.cast(x, dtype), route, exclusive)
    if dtype.is_complex:
        return tf.complex(
            *(run(combiner, part(x), route, exclusive) for part in (tf.math.real, tf.math.imag))
        )

    orders = not COMBINERS[combiner].wraps
    if dtype == tf.uint64:
        # Flipping the top bit maps the order of uint64 onto that of int64.
        flip = tf.constant(tf.int64.min if orders else 0, tf.int64)
        y = run(combiner, tf.bitwise.bitwise_xor(tf.bitcast(x, tf.int64), flip), route, exclusive)
        return tf.bitcast(tf.bitwise.bitwise_xor(y, flip), dtype)
    # Narrowing a wrapped sum or product wraps it again, to the same bits.
    y = run(combiner, tf.cast(x, tf.int64 if dtype == tf.uint32 else tf.int32), route, exclusive)
    return tf.cast(tf.clip_by_value(y, dtype.min, dtype.max) if orders and exclusive else y, dtype)
