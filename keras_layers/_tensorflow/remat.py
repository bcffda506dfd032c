"""A call that `keras.RematScope` can run again for the gradient. It takes only dense floats."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_layers._keras.private import current_autocast
from tf_ops._tensorflow.private import keeping_matmuls_unfused


def call_through(
    remat: Callable[..., Any], call: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """`call(*args, **kwargs)`, as `remat` of a function from some floats to others."""
    leaves = tf.nest.flatten((args, kwargs), expand_composites=True)
    autocast, results = current_autocast(), []

    def of_floats(*floats: tf.Tensor) -> list[tf.Tensor]:
        new_args, new_kwargs = _with_floats((args, kwargs), floats)
        with autocast(), keeping_matmuls_unfused():
            results.append(call(*new_args, **new_kwargs))
        return list(filter(_is_float, tf.nest.flatten(results[-1], expand_composites=True)))

    if not (floats := list(filter(_is_float, leaves))):
        return call(*args, **kwargs)
    outputs = remat(of_floats)(*floats)
    return _with_floats(results.pop(), tf.nest.flatten(outputs))


def _with_floats(nest: Any, floats: Any) -> Any:
    remaining = iter(floats)
    return tf.nest.map_structure(
        lambda x: next(remaining) if _is_float(x) else x, nest, expand_composites=True
    )


def _is_float(x: Any) -> bool:
    return isinstance(x, tf.Tensor) and (x.dtype.is_floating or x.dtype.is_complex)
