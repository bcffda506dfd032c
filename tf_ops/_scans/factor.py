"""Products of any size, in float32 ops that LiteRT has too.

The product over a stretch of steps can overflow or underflow where no running value does.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops._tensorflow.converters import select


class Factor(NamedTuple):
    """`mantissa * 8**exponent`, with the mantissa near 1 unless it is 0, infinite or NaN."""

    mantissa: tf.Tensor
    exponent: tf.Tensor  # A whole number, with no gradient.

    @staticmethod
    def of(x: tf.Tensor) -> "Factor":
        size = tf.stop_gradient(tf.abs(x))
        size = select((size > 0) & (size < np.inf), size, tf.ones([], size.dtype))
        exponent = tf.round(tf.math.log(size) * (1 / np.log(8)))
        root = tf.cast(_power_of_two(-exponent), x.dtype)
        return Factor(x * root * root * root, exponent)

    def times(self, other: "Factor") -> "Factor":
        mantissa, exponent = Factor.of(self.mantissa * other.mantissa)
        return Factor(mantissa, self.exponent + other.exponent + exponent)

    def applied_to(self, x: tf.Tensor) -> tf.Tensor:
        root = tf.cast(_power_of_two(self.exponent), x.dtype)
        return x * root * self.mantissa * root * root


def _power_of_two(exponent: tf.Tensor) -> tf.Tensor:
    """From a table, as `tf.pow` need not be exact. Three of the largest span the type's range."""
    limit = -np.finfo(exponent.dtype.as_numpy_dtype).minexp
    table = tf.constant(np.ldexp(1.0, np.arange(-limit, limit + 1)), exponent.dtype)
    return tf.gather(table, tf.cast(tf.clip_by_value(exponent, -limit, limit) + limit, tf.int32))
