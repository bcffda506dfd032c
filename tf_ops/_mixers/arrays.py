"""TensorFlow's `Arrays`, in ops that convert and that keep a GPU from waiting."""

from typing import Any

import tensorflow as tf

from tf_ops._mixers import rounds
from tf_ops._tensorflow import converters, custom_gradients, graphs, private, ragged
from tf_ops._tensorflow.converters import may_be_converted, select

INDEX = "int64"  # TensorFlow keeps int32 on the host.

arange = tf.range
at_least_one = graphs.at_least_one
cast = tf.cast
concatenate = tf.concat
count_up_to = ragged.count_up_to
cumsum = tf.cumsum
equal = tf.equal
exp = tf.exp
expand_dims = tf.expand_dims
is_finite = converters.is_finite
max = tf.reduce_max
maximum = tf.maximum
minimum = tf.minimum
needs_static_shapes = private.is_tracing_for_xla
on_host = graphs.on_host
reshape = tf.reshape
rsqrt = tf.math.rsqrt
scan = rounds.scan
shape = graphs.sizes_of
sigmoid = tf.sigmoid
softplus = tf.nn.softplus
sum = tf.reduce_sum
take = tf.gather
with_gradient = custom_gradients.with_gradient
zeros = tf.zeros
zeros_like = tf.zeros_like


def where(condition: tf.Tensor, x: Any, y: Any) -> tf.Tensor:
    """Most conditions hold here, and for a converter `select` is slow where they do."""
    return select(~condition, y, x) if may_be_converted() else tf.where(condition, x, y)


def matmul(
    a: tf.Tensor, b: tf.Tensor, dtype: Any, transpose_a: bool, transpose_b: bool
) -> tf.Tensor:
    (a, transpose_a), (b, transpose_b) = _turned(a, transpose_a), _turned(b, transpose_b)
    product = tf.matmul(tf.cast(a, dtype), tf.cast(b, dtype), transpose_a, transpose_b)
    return tf.cast(product, b.dtype)


def _turned(x: tf.Tensor, is_transposed: bool) -> tuple[tf.Tensor, bool]:
    """tf2onnx makes the transposition of vectors a reshape, and merges that wrongly with others."""
    if not (is_transposed and may_be_converted() and 1 in x.shape[-2:].as_list()):
        return x, is_transposed
    single, other = (-1, -2) if x.shape[-1] == 1 else (-2, -1)
    return tf.expand_dims(tf.squeeze(x, single), other), False
