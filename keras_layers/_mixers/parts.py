"""What the mixers are made of. Their initial weights are those of Mamba's papers."""

import math
from typing import Any

import keras
import tensorflow as tf

from _keras_scan.segments import Segments
from keras_layers._keras.private import unrounded
from tf_ops._for_layers import apply


def convolve(
    x: tf.Tensor, kernel: keras.Variable, bias: Any, segments: Segments, state: tf.Tensor
) -> Any:
    """The outputs and the final state, in the state's type."""
    bias = tf.zeros(kernel.shape[1:], state.dtype) if bias is None else bias
    operands = {"x": x, "kernel": kernel, "bias": bias, "initial_state": state}
    exact = {name: tf.cast(unrounded(value), state.dtype) for name, value in operands.items()}
    return apply("CausalConv", segments=segments, **exact)


def silu(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own has a custom gradient, which forward mode ignores."""
    return x * tf.sigmoid(x)


def unit_length(x: tf.Tensor, epsilon: float) -> tf.Tensor:
    return x * tf.math.rsqrt(tf.reduce_sum(x * x, -1, keepdims=True) + epsilon)


def normalized(x: tf.Tensor, epsilon: float) -> tf.Tensor:
    """With a mean square of 1. The gradient of `reduce_mean` would copy its count to a GPU."""
    mean_square = tf.reduce_sum(x * x, -1, keepdims=True) / x.shape[-1]
    return x * tf.math.rsqrt(mean_square + epsilon)


def each_as(x: tf.Tensor, *sizes: int) -> tf.Tensor:
    """Reshapes every step, or every row's state."""
    return tf.reshape(x, [-1, *sizes])


def add_kernel(layer: keras.layers.Layer, name: str, *shape: int, fan_in: int = 0) -> Any:
    bound = (fan_in or shape[0]) ** -0.5
    return layer.add_weight(shape, keras.initializers.RandomUniform(-bound, bound), name=name)


def add_step_bias(layer: keras.layers.Layer, size: int) -> keras.Variable:
    """Its softplus starts between 0.001 and 0.1, evenly on a logarithmic scale."""
    draw = keras.initializers.RandomUniform(math.log(1e-3), math.log(1e-1))

    def initializer(shape: Any, dtype: Any) -> tf.Tensor:
        return tf.cast(tf.math.log(tf.math.expm1(tf.exp(draw(shape, "float32")))), dtype)

    return layer.add_weight((size,), initializer, name="dt_bias")


def add_log_rates(layer: keras.layers.Layer, size: int, lowest: float) -> keras.Variable:
    """Each head's rate of decay starts between `lowest` and 16."""
    draw = keras.initializers.RandomUniform(lowest, 16)

    def initializer(shape: Any, dtype: Any) -> tf.Tensor:
        return tf.cast(tf.math.log(draw(shape, "float32")), dtype)

    return layer.add_weight((size,), initializer, name="a_log")


def as_epsilon(value: Any) -> float:
    if not float(value) > 0:
        raise ValueError(f"`epsilon` must be positive. Received: epsilon={value}")
    return float(value)
