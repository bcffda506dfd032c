"""The base of the layers that have the options of `keras.layers.RNN`."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.outputs import shapes_of
from keras_layers._keras.scanning_layer import ScanningLayer
from keras_layers._sequences.declared_shapes import Shape
from tf_ops._for_layers import Values, as_flag


class RecurrentLayer(ScanningLayer):
    """It runs in either direction, works inside `Bidirectional`, and may be stateful."""

    _config_keys: tuple[str, ...] = ("reverse", "return_state", "go_backwards", "stateful")

    def __init__(
        self, reverse: bool, return_state: bool, go_backwards: bool, stateful: bool, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.reverse = as_flag(reverse, "reverse")
        self.return_state = as_flag(return_state, "return_state")
        self.go_backwards = as_flag(go_backwards, "go_backwards")
        self.stateful = as_flag(stateful, "stateful")
        self.states: list[Any] | None = None  # Variables, once a stateful layer is built.
        if self.reverse and self.go_backwards:
            raise ValueError(
                "Give `reverse`, which keeps outputs aligned with inputs, or `go_backwards`, which "
                "reverses them and which `Bidirectional` sets. Received: both"
            )

    def reset_state(self) -> None:
        """Makes a stateful layer start its next batch afresh."""
        if self.states is not None:
            self._keep_states(self._states_after_reset())

    reset_states = reset_state

    def compute_output_shape(self, sequences_shape: Shape) -> Any:
        sequences = keras.KerasTensor(sequences_shape, self.compute_dtype)
        return shapes_of(self.compute_output_spec(sequences))

    def _states_after_reset(self) -> list[Any]:
        return [tf.zeros(state.shape, state.dtype) for state in self.states or ()]

    def _check_batch_size(self, sequences: Values) -> None:
        if self.states is None:
            return
        batch_size = keras.tree.flatten(self.states)[0].shape[0]
        if sequences.shape[0] not in (None, batch_size):
            raise ValueError(
                f"A stateful layer needs the batch size that it was built for, {batch_size}. Drop "
                f"a smaller last batch, or use `Streaming`. Received: shape {sequences.shape}"
            )

    def _keep_states(self, states: list[Any]) -> None:
        """For the next batch, if the layer is stateful."""
        if self.states is None:
            return
        for variable, state in zip(*map(keras.tree.flatten, (self.states, states)), strict=True):
            variable.assign(tf.cast(state, variable.dtype))
