"""Which results of a layer have the time axis, found by calling it on symbolic input."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._wrappers.padded_call import call_padded, reverses_steps
from tf_ops._for_layers import require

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

    def with_length_of(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        """Returns the result `y`, which must have as many steps as the input `x`."""
        self._check_length(x.shape[1], y.shape[1])
        if None not in (x.shape[1], y.shape[1]):
            return y
        given, made = tf.shape(x)[1], tf.shape(y)[1]
        return require(y, tf.equal(given, made), self._rule(), made, "steps out for", given, "in")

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
        is_ragged = isinstance(x, tf.RaggedTensor) or getattr(x, "ragged", False)
        is_like_first = len(shape) >= min(len(first), 3) and shape[1] == first[1]
        if is_ragged or has_time(x) or is_like_first:
            shape[1] = length
        return keras.KerasTensor(shape, tf.as_dtype(x.dtype).name)

    return keras.tree.map_structure(spec, inputs)


def _spec(option: Any) -> Any:
    if isinstance(option, tf.RaggedTensor) or getattr(option, "ragged", False):
        raise ValueError(
            "WithPadding pads only its inputs. Pass all sequences in one list, as in "
            "`layer([query, value])`. Received: a ragged keyword argument"
        )
    if tf.is_tensor(option) or isinstance(option, keras.KerasTensor):
        return keras.KerasTensor(tuple(option.shape), tf.as_dtype(option.dtype).name)
    return option


def _description(x: Any) -> Any:
    return f"{x.dtype}{x.shape}" if isinstance(x, keras.KerasTensor) else x
