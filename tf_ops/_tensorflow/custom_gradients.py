"""`tf.custom_gradient`, for formulas that must also be saved and take tangents."""

import contextvars
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._tensorflow import private

_is_saving_a_gradient = contextvars.ContextVar("is_saving_a_gradient", default=False)


def with_gradient(
    function: Callable[..., tf.Tensor],
    gradient: Callable[..., Any],
    *arrays: tf.Tensor,
    gives_result: bool = True,
) -> tf.Tensor:
    """As in `Arrays`. Without `gives_result`, that is None, and a tape keeps only the arrays."""
    # A saved gradient cannot hold custom gradients of its own, and tangents need none.
    if _is_saving_a_gradient.get() or private.tangents_of(arrays):
        return function(*arrays)

    @tf.custom_gradient
    def forward(*arrays: tf.Tensor) -> tuple[tf.Tensor, Any]:
        result = function(*(arrays if gives_result else map(tf.stop_gradient, arrays)))
        given = result if gives_result else None

        def backward(cotangent: tf.Tensor) -> list[tf.Tensor | None]:
            token = _is_saving_a_gradient.set(private.is_saving())
            try:
                gradients = gradient(tf.convert_to_tensor(cotangent), given, *arrays)
            finally:
                _is_saving_a_gradient.reset(token)
            return [*gradients, *[None] * (len(arrays) - len(gradients))]

        return result, backward

    return forward(*map(tf.identity, arrays))
