"""A model as a function of named arrays, which is the same in both formats."""

import collections
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_layers._saving.endpoint import (
    as_named_tensors,
    declared_inputs,
    endpoint_of,
    input_names,
)
from keras_layers._streaming.streaming import Streaming

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Arrays]

# Keras numbers these by all the inputs that the process has made.
_AUTOMATIC_NAME = re.compile(r"(keras_tensor|input_layer)(_\d+)?")


class StateRow(NamedTuple):
    """One row of an initial state, as the arguments of `np.full`."""

    shape: tuple[int, ...]
    fill_value: Any
    dtype: str

    @classmethod
    def of(cls, row: np.ndarray) -> "StateRow":
        values = np.unique(row)
        return cls(row.shape, values.item() if len(values) == 1 else row.tolist(), row.dtype.name)


class Signature:
    """What a file takes and gives.

    Attributes:
        inputs: The model's specs, dense or ragged, in flattened order. A step's states come last.
        groups: For each of those, the specs of its values and of any row splits.
        states: The names of a step's states.
        outputs: The names of the results, once it has been traced.
    """

    def __init__(self, model: keras.Model, input_signature: Any) -> None:
        self.model = model
        self.nest = declared_inputs(model) if input_signature is None else input_signature
        self.inputs = tf.nest.flatten(self.nest)
        count = len(model.initial_states(1)) if isinstance(model, Streaming) else 0
        self.states = [f"state_{number}" for number in range(count)]
        self.outputs: list[str] = []
        self._serve, self.groups = endpoint_of(model, self.nest, self._names(), self._named)
        self.specs = tf.nest.flatten(self.groups)

    def initial_states(self, batch_size: int) -> Arrays:
        states = self.model.initial_states(batch_size) if self.states else []
        return dict(zip(self.states, map(np.asarray, states), strict=True))

    def state_rows(self) -> dict[str, StateRow]:
        return {name: StateRow.of(state[0]) for name, state in self.initial_states(1).items()}

    def traced(self) -> Any:
        """A `tf.function` with the forms of the ops that are chosen now."""
        function = tf.function(self._serve, input_signature=self.specs, autograph=False)
        function.get_concrete_function()
        return function

    def _names(self) -> list[str]:
        paths = [path for path, _ in keras.tree.flatten_with_path(self.nest)]
        return [
            "_".join(key if isinstance(key, str) else f"input_{key}" for key in path or (0,))
            if _AUTOMATIC_NAME.fullmatch(name)
            else name
            for name, path in zip(input_names(self.model, self.nest), paths, strict=True)
        ]

    def _named(self, outputs: Any, depth: int) -> dict[str, tf.Tensor]:
        if count := len(self.states):
            named = as_named_tensors(outputs[:-count], depth)
            named |= dict(zip(map(new_name, self.states), outputs[-count:], strict=True))
        else:
            named = as_named_tensors(outputs if tf.nest.is_nested(outputs) else [outputs], depth)
        self.outputs = list(named)
        counts = collections.Counter([*named, *(spec.name for spec in self.specs)])
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(
                "Each input and output of a converted file needs a name of its own. Rename one, as "
                f"two would be called {', '.join(repeated)}."
            )
        return named


def new_name(state: str) -> str:
    """That of the output which is this state's next value."""
    return f"new_{state}"
