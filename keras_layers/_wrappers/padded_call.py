"""How stock layers want their sequences and masks passed."""

import inspect
import re
import warnings
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.private import get_keras_mask, leaving_no_node, with_sublayers
from keras_layers._sequences.values import keep_where

_L = keras.layers


def call_padded(layer: keras.layers.Layer, inputs: Any, options: dict[str, Any]) -> Any:
    """Calls `layer` on dense tensors that carry their masks. One sequence attends to itself."""
    if type(layer) is _L.Softmax and get_keras_mask(inputs) is not None:
        return _softmax(layer, inputs)
    parameters = inspect.signature(layer.call).parameters
    is_list = isinstance(inputs, list | tuple)
    if list(parameters)[:2] == ["query", "value"]:
        arguments = list(inputs) if is_list else [inputs, inputs]
    elif isinstance(layer, _L.Attention):
        arguments = [list(inputs) if is_list else [inputs, inputs]]
    else:
        arguments = list(inputs) if is_list and _required(parameters) > 1 else [inputs]

    # Given a second tensor, such as `initial_state`, Keras would leave `mask` empty.
    masks = keras.tree.map_structure(get_keras_mask, arguments[0])
    if "mask" in parameters and any(mask is not None for mask in keras.tree.flatten(masks)):
        options = {**options, "mask": masks}
    with warnings.catch_warnings(), leaving_no_node(layer):
        for part in _layers_at_the_end(layer):  # The caller puts back the mask that these drop.
            warnings.filterwarnings("ignore", rf"Layer '{re.escape(part.name)}' .* with a mask")
        return layer(*arguments, **options)


def makes_masks(layer: keras.layers.Layer) -> bool:
    parts = with_sublayers(layer)
    return any(isinstance(part, _L.Masking) or getattr(part, "mask_zero", False) for part in parts)


def reverses_steps(layer: keras.layers.Layer) -> bool:
    """Whether it is known to return its sequence backwards, and so with the padding first."""
    if isinstance(layer, keras.Sequential):
        return sum(map(reverses_steps, layer.layers)) % 2 == 1
    return bool(getattr(layer, "go_backwards", False) and getattr(layer, "return_sequences", True))


def _softmax(layer: keras.layers.Softmax, x: tf.Tensor) -> tf.Tensor:
    """Keras would line the mask up with the last axes, and drop the logits."""
    is_over_time = 1 in [axis % len(x.shape) for axis in keras.tree.flatten(layer.axis)]
    lowest = x.dtype.min if is_over_time else 0
    return layer(keep_where(get_keras_mask(x), x, lowest))


def _required(parameters: Any) -> int:
    return sum(
        p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters.values()
    )


def _layers_at_the_end(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    if isinstance(layer, _L.Bidirectional):
        return [layer, layer.forward_layer, layer.backward_layer]
    if isinstance(layer, keras.Sequential) and layer.layers:
        return [layer, *_layers_at_the_end(layer.layers[-1])]
    return [layer]
