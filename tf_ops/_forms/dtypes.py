"""The types that the primitives take and compute in."""

from typing import Any

import numpy as np
import tensorflow as tf

NATIVE_FLOATS = frozenset({tf.float16, tf.bfloat16, tf.float32, tf.float64})
NATIVE_INTEGERS = frozenset({tf.int32, tf.int64})


def identity_of(combiner: str, dtype: tf.DType) -> Any:
    """The scalar that changes nothing when combined."""
    if combiner in ("sum", "prod"):
        value = float(combiner == "prod")
    elif dtype.is_integer:
        value = dtype.max if combiner == "min" else dtype.min
    else:
        value = np.inf if combiner == "min" else -np.inf
    return dtype.as_numpy_dtype(value)


def wide_type(dtype: tf.DType) -> tf.DType:
    """float32 for 16-bit floats, and any other type as it is."""
    return tf.float32 if dtype in (tf.float16, tf.bfloat16) else dtype


def widened(x: tf.Tensor) -> tf.Tensor:
    return x if (dtype := wide_type(x.dtype)) == x.dtype else tf.cast(x, dtype)
