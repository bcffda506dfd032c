"""Streaming."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from _keras_scan.arguments import as_flag
from keras_layers._keras.config import deserialized, serializable
from keras_layers._keras.private import building_at_once, rename_input
from keras_layers._sequences.values import Tensor
from keras_layers._streaming.compiled_step import CompiledStep
from keras_layers._streaming.rewiring import Rewiring


@serializable
class Streaming(keras.Model):
    """Turns a model that was trained on whole rows into a step function over pieces of them.

    The step is a Keras model that shares the weights, and it exports as any dense model does.
    Call it in a plain Python loop: it compiles itself, and not again for each length.

    >>> model = keras.Sequential([keras.Input((None, 1), ragged=True), keras_layers.CumSum()])
    >>> step = keras_layers.Streaming(model)
    >>> states = step.initial_states(batch_size=1)
    >>> for piece in ([[[1.0], [2.0]]], [[[3.0]]]):
    ...     y, *states = step([tf.constant(piece), *states])
    >>> y.numpy()
    array([[[6.]]], dtype=float32)

    Args:
        model: A functional or Sequential model, with time on axis 1.
        name: The step's name.
        jit_compile: Whether TensorFlow runs pieces of one step under XLA. They are then faster, but
            each new batch size takes seconds to compile.

    Call arguments:
        inputs: One flat list. First come the model's inputs, as dense pieces of shape
            `(batch, steps, ...)` with any number of steps. Then come the states.

    Returns:
        One flat list of the model's outputs, and then the new states. An output with a time axis
        covers the piece. Any other is what the model gives for all of the row so far.

    Raises:
        ValueError: If a layer reads later steps, or is not known to be safe. The error names it.
    """

    def __init__(
        self, model: keras.Model, name: str | None = None, *, jit_compile: bool = False
    ) -> None:
        graph = Rewiring(model)
        states = [state for carrier in graph.carriers for state in carrier.states]
        for number, state in enumerate(states):
            rename_input(state, f"state_{number}")
        new_states = [state for carrier in graph.carriers for state in carrier.new_states]
        with _named_apart(graph.operations):
            super().__init__([*graph.inputs, *states], [*graph.outputs, *new_states], name=name)
        self.model = model
        self._steppers = [carrier.stepper for carrier in graph.carriers]
        self._uses_xla = as_flag(jit_compile, "jit_compile")
        self._compiled_step = CompiledStep(self, super().__call__, graph.has_steps, self._uses_xla)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        is_plain = not args and kwargs in ({}, {"training": None}, {"training": False})
        is_eager = self.run_eagerly or self.model.run_eagerly
        if is_plain and not is_eager and self._compiled_step.takes(inputs):
            return self._compiled_step(inputs)
        # Keras refuses a list of both arrays and tensors, as a piece and its states often are.
        inputs = keras.tree.map_structure(
            lambda x: ops.convert_to_tensor(x) if isinstance(x, np.ndarray) else x, inputs
        )
        return super().__call__(inputs, *args, **kwargs)

    def initial_states(self, batch_size: int) -> list[Tensor]:
        """The states before a row's first piece, in the order of the model's layers."""
        return [state for stepper in self._steppers for state in stepper.fresh_states(batch_size)]

    def get_config(self) -> dict[str, Any]:
        model = keras.saving.serialize_keras_object(self.model)
        return {"model": model, "name": self.name, "jit_compile": self._uses_xla}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Streaming":
        with building_at_once():  # A Sequential model has no graph until it is built.
            return cls(**deserialized(config, "model"))


@contextlib.contextmanager
def _named_apart(operations: list[Any]) -> Iterator[None]:
    """While a model is made, Keras wants no name twice, as nested ones may have it."""
    names = {operation: operation.name for operation in operations}
    try:
        for number, (operation, name) in enumerate(names.items()):
            operation.name = f"{name}:{number}"
        yield
    finally:
        for operation, name in names.items():
            operation.name = name
