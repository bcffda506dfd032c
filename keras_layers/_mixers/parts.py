"""What the mixers are made of. Their initial weights are those of Mamba's papers."""

import math
from typing import Any

import keras
from keras import ops

from keras_layers._sequences.values import Tensor


def silu(x: Tensor) -> Tensor:
    """TensorFlow's own has a custom gradient, which forward mode ignores."""
    return x * ops.sigmoid(x)


def unit_length(x: Tensor, epsilon: float) -> Tensor:
    return x * ops.rsqrt(ops.sum(x * x, -1, keepdims=True) + epsilon)


def normalized(x: Tensor, epsilon: float) -> Tensor:
    """With a mean square of 1. The gradient of `reduce_mean` would copy its count to a GPU."""
    mean_square = ops.sum(x * x, -1, keepdims=True) / x.shape[-1]
    return x * ops.rsqrt(mean_square + epsilon)


def each_as(x: Tensor, *sizes: int) -> Tensor:
    """Reshapes every step, or every row's state."""
    return ops.reshape(x, [-1, *sizes])


def add_kernel(layer: keras.layers.Layer, name: str, *shape: int, fan_in: int = 0) -> Any:
    bound = (fan_in or shape[0]) ** -0.5
    return layer.add_weight(shape, keras.initializers.RandomUniform(-bound, bound), name=name)


def add_step_bias(layer: keras.layers.Layer, size: int) -> keras.Variable:
    """Its softplus starts between 0.001 and 0.1, evenly on a logarithmic scale."""
    draw = keras.initializers.RandomUniform(math.log(1e-3), math.log(1e-1))

    def initializer(shape: Any, dtype: Any) -> Tensor:
        return ops.cast(ops.log(ops.expm1(ops.exp(draw(shape, "float32")))), dtype)

    return layer.add_weight((size,), initializer, name="dt_bias")


def add_log_rates(layer: keras.layers.Layer, size: int, lowest: float) -> keras.Variable:
    """Each head's rate of decay starts between `lowest` and 16."""
    draw = keras.initializers.RandomUniform(lowest, 16)

    def initializer(shape: Any, dtype: Any) -> Tensor:
        return ops.cast(ops.log(draw(shape, "float32")), dtype)

    return layer.add_weight((size,), initializer, name="a_log")


def as_epsilon(value: Any) -> float:
    if not float(value) > 0:
        raise ValueError(f"`epsilon` must be positive. Received: epsilon={value}")
    return float(value)
