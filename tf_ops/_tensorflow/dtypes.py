"""The types that the ops take and compute in."""

import tensorflow as tf

NATIVE_FLOATS = frozenset({tf.float16, tf.bfloat16, tf.float32, tf.float64})
NATIVE_INTEGERS = frozenset({tf.int32, tf.int64})


def wide_type(dtype: tf.DType) -> tf.DType:
    """float32 for 16-bit floats, and any other type as it is."""
    return tf.float32 if dtype in (tf.float16, tf.bfloat16) else dtype


def widened(x: tf.Tensor) -> tf.Tensor:
    return x if (dtype := wide_type(x.dtype)) == x.dtype else tf.cast(x, dtype)
