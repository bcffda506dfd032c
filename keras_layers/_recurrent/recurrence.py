"""The recurrence over real steps, for LinearRecurrence and MinGRU."""

from typing import Any

import keras

import tf_ops
from keras_layers._keras.layer import sequence_spec, total_spec
from keras_layers._sequences.declared_shapes import Shape
from keras_layers._sequences.real_steps import RealSteps
from keras_layers._sequences.values import flat_values, with_values
from tf_ops._for_layers import Values, as_coefficient, broadcast_gates


def output_specs(layer: Any, like: keras.KerasTensor, shape: Shape, dtype: Any) -> Any:
    """What a layer returns, by its `return_sequences` and `return_state`."""
    output = (sequence_spec if layer.return_sequences else total_spec)(like, shape, dtype)
    return (output, total_spec(like, shape, dtype)) if layer.return_state else output


def shapes_of(specs: Any) -> Any:
    return keras.tree.map_structure(lambda spec: spec.shape, specs)


def single_state(initial_state: Any) -> Any:
    """Keras passes one state bare, or in a list."""
    if not isinstance(initial_state, list | tuple):
        return initial_state
    if len(initial_state) != 1:
        raise ValueError(f"`initial_state` must be one tensor. Received: {len(initial_state)}")
    return initial_state[0]


def recur(steps: RealSteps, a: Values, b: Values, initial_state: Any, reverse: bool) -> Values:
    """The recurrence over the real steps. An absent one holds the state, or 0 before the first."""
    if steps.mask is not None:
        a = broadcast_gates(as_coefficient(a, b.dtype, "a"), b, 1, flat_values(b))
        a, b = steps.fill(with_values(b, a), 1), steps.fill(b)
        if initial_state is None:  # No state enters the first real step, so its gate is not read.
            a = steps.fill_before_start(a, 0, reverse, exclusive=True)
    h = tf_ops.linear_recurrence(a, b, 1, reverse, initial_state=initial_state)
    return h if initial_state is None else steps.fill_before_start(h, 0, reverse)
