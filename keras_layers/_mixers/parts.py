"""What the mixers are made of. Their initial weights are those of Mamba's papers."""

import math
from typing import Any

import keras
from keras import ops

from keras_layers._backend import backend
from keras_layers._sequences.values import Tensor


def activated(x: Tensor, activation: str = "silu") -> Tensor:
    return gated(x, activation=activation)


def gated(gate: Tensor, groups: int = 1, epsilon: float = 0, **others: Any) -> Tensor:
    """The op `Gate`, on steps and weights whose channels are not yet in groups."""
    width = gate.shape[1] // groups
    for name in others.keys() & {"x", "residual"}:
        others[name] = each_as(others[name], groups, width)
    for name in others.keys() & {"skip", "scale"}:
        others[name] = ops.reshape(others[name], [groups, width])
    if "scale" in others:  # The op squares this, so that no operand can make it take a bad root.
        others["floor"] = ops.convert_to_tensor(math.sqrt(epsilon), gate.dtype)
    return each_as(backend.gate(gate=each_as(gate, groups, width), **others), groups * width)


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
