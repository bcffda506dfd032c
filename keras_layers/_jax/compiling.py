"""Compiling a function that is called from a Python loop."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras

from keras_layers._keras.shapes import Shape


def may_compile(inputs: Sequence[Any]) -> bool:
    return not any(isinstance(x, jax.core.Tracer) for x in inputs)


def compiled(
    function: Callable[..., Any],
    specs: list[tuple[Shape, str]],
    variables: list[keras.Variable],
    uses_xla: bool,
) -> Callable[..., Any]:
    @jax.jit
    def stateless(values: list[Any], *inputs: Any) -> tuple[Any, dict[int, Any]]:
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            results = function(*inputs)
        final = map(scope.get_current_value, variables)
        return results, {i: value for i, value in enumerate(final) if value is not values[i]}

    def call(*inputs: Any) -> Any:
        results, changed = stateless([variable.value for variable in variables], *inputs)
        for i, value in changed.items():  # Such as a seed.
            variables[i].assign(value)
        return results

    return call


in_type = keras.ops.convert_to_tensor
