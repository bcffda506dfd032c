"""Which results of a layer have the time axis, found by calling it on symbolic input."""

from typing import Any

import keras
from keras import ops

from keras_layers._backend import backend
from keras_layers._sequences.values import Tensor, dtype_of, is_ragged
from keras_layers._wrappers.padded_call import call_padded, reverses_steps

_TRIAL_LENGTH = 32


class TimeAxes:
    """A result has the time axis if its axis 1 is unknown for input of unknown length.

    One batch cannot tell: a state of 8 units looks like a sequence of 8 steps.
    """

    def __init__(self, layer: keras.layers.Layer) -> None:
        self._layer = layer
        self._known: dict[str, Any] = {}  # A layer of the user's own is traced for each answer.

    def specs(self, inputs: Any, options: dict[str, Any]) -> Any:
        """The results for any length. Raises if it shows that the layer moves the steps."""
        inputs, options = _with_length(inputs, None), keras.tree.map_structure(_spec, options)
        key = repr(keras.tree.map_structure(_description, (inputs, options)))
        if key not in self._known:
            specs = call_padded(self._layer, inputs, options)
            if any(map(has_time, keras.tree.flatten(specs))):
                self._check(specs, inputs, options)
            self._known[key] = specs
        return self._known[key]

    def with_length_of(self, x: Tensor, y: Tensor) -> Tensor:
        """Returns the result `y`, which must have as many steps as the input `x`."""
        self._check_length(x.shape[1], y.shape[1])
        if None not in (x.shape[1], y.shape[1]):
            return y
        given, made = backend.shape(x)[1], backend.shape(y)[1]
        received = made, "steps out for", given, "in"
        return backend.require(y, ops.equal(given, made), self._rule(), *received)

    def _check(self, specs: Any, inputs: Any, options: dict[str, Any]) -> None:
        if reverses_steps(self._layer):
            raise ValueError(
                f"`{self._layer.name}` would return each row's padding before its steps. Use "
                "`Bidirectional`, or `RaggedScan(cell, reverse=True)`. Received: go_backwards=True"
            )
        try:
            trials = call_padded(self._layer, _with_length(inputs, _TRIAL_LENGTH), options)
        except Exception:  # It need not take this length. The real one is checked later.
            return
        for spec, trial in zip(*map(keras.tree.flatten, (specs, trials)), strict=True):
            if has_time(spec):
                self._check_length(_TRIAL_LENGTH, trial.shape[1])

    def _check_length(self, given: int | None, made: int | None) -> None:
        if None not in (given, made) and given != made:
            raise ValueError(f"{self._rule()} Received: a layer that makes {made} steps of {given}")

    def _rule(self) -> str:
        return (
            f"In WithPadding, `{self._layer.name}` must not change the number of steps. Use a "
            'stride of 1 and padding="same" or "causal", or put the layer after `ToPadded`.'
        )


def has_time(spec: Any) -> bool:
    return spec is not None and tuple(spec.shape[1:2]) == (None,)


def _with_length(inputs: Any, length: int | None) -> Any:
    """Specs of the inputs, with this length for the first and for those that may share its own."""
    first = keras.tree.flatten(inputs)[0].shape
    if len(first) < 2:
        raise ValueError(
            f"WithPadding needs input of shape (batch, time, ...). Received: shape {tuple(first)}"
        )

    def spec(x: Any) -> keras.KerasTensor:
        shape = list(x.shape)
        is_like_first = len(shape) >= min(len(first), 3) and shape[1] == first[1]
        if _is_or_stands_for_ragged(x) or has_time(x) or is_like_first:
            shape[1] = length
        return keras.KerasTensor(shape, dtype_of(x))

    return keras.tree.map_structure(spec, inputs)


def _spec(option: Any) -> Any:
    if _is_or_stands_for_ragged(option):
        raise ValueError(
            "WithPadding pads only its inputs. Pass all sequences in one list, as in "
            "`layer([query, value])`. Received: a ragged keyword argument"
        )
    if ops.is_tensor(option) or isinstance(option, keras.KerasTensor):
        return keras.KerasTensor(tuple(option.shape), dtype_of(option))
    return option


def _description(x: Any) -> Any:
    return f"{x.dtype}{x.shape}" if isinstance(x, keras.KerasTensor) else x


def _is_or_stands_for_ragged(x: Any) -> bool:
    return is_ragged(x) or getattr(x, "ragged", False)
