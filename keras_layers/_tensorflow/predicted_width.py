"""One padded width for all the batches of a `predict`.

Keras joins outputs of different widths into ragged rows, in which the padding passes for steps.
"""

import weakref
from collections.abc import MutableMapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_layers._keras.private import (
    graph_of,
    maker_of,
    predicting_models,
    running_predictions,
    upstream,
    with_sublayers,
)
from keras_layers._tensorflow.declared_ragged import has_rows
from tf_ops._tensorflow.assertions import require
from tf_ops._tensorflow.graphs import on_host, outermost_function

_RULE = (
    "`predict` cannot join batches that `ToPadded` gives different widths. Pass the rows as one "
    "ragged tensor or one batch, or end the model before `ToPadded`."
)
# For each running `predict`, by layer.
_widths: MutableMapping[Any, dict[Any, int]] = weakref.WeakKeyDictionary()


def padded_width(layer: keras.layers.Layer, longest: tf.Tensor) -> tf.Tensor:
    """That of the longest row, unless the width reaches an output of `predict`."""
    model = next((m for m in predicting_models() if layer in with_sublayers(m)), None)
    if model is None:
        return longest
    sources, trace = _sources_of_width(layer, model), outermost_function()
    if graph_of(model) is not None and not sources:
        return longest
    others = {i for i, x in enumerate(model.inputs) if id(x) not in sources} if sources else set()

    def shared(own: np.ndarray) -> Any:
        for run, x in running_predictions(model) if sources or _outputs_vary(trace) else ():
            widths = _widths.setdefault(run, {})
            if layer not in widths:  # A dataset shows no more than its first batch.
                padded = [leaf for i, leaf in enumerate(keras.tree.flatten(x)) if i not in others]
                widths[layer] = max([int(own), *map(_longest, padded)])
            return np.asarray(widths[layer], own.dtype)
        return own

    with on_host():
        width = tf.ensure_shape(tf.numpy_function(shared, [longest], longest.dtype), [])
        return require(width, longest <= width, _RULE, "width", longest, "after", width)


def _outputs_vary(trace: Any) -> bool:
    """For a subclassed model, whose outputs are not known until it has been traced."""
    outputs = [] if trace is None else tf.nest.flatten(trace.structured_outputs)
    return trace is None or any(isinstance(y, tf.Tensor) and None in y.shape[1:] for y in outputs)


def _sources_of_width(layer: keras.layers.Layer, model: keras.Model) -> set[int]:
    """The ids of the tensors whose rows the layer pads for one of the model's outputs."""
    outputs = getattr(graph_of(model), "outputs", [])
    padded = [
        x
        for y in outputs
        for x in upstream(y, lambda x: None in x.shape[1:] and not x.ragged)
        if isinstance(maker_of(x), keras.layers.Layer) and layer in with_sublayers(maker_of(x))
    ]
    return {id(x) for y in padded for x in upstream(y, has_rows)}


def _longest(x: Any) -> int:
    if isinstance(x, tf.RaggedTensor):
        return int(np.max(x.row_lengths(), initial=0))
    return int(x.shape[1]) if isinstance(x, np.ndarray | tf.Tensor) and x.ndim > 1 else 0
