"""Keras's own CTC loss ignores a mask, and would take the padding for steps."""

from typing import Any

import keras

from keras_layers._keras.private import (
    get_keras_mask,
    graph_of,
    maker_of,
    scoring_models,
    upstream,
    with_sublayers,
    wrapped_function,
)
from keras_layers._keras.shapes import covers


def refuse_stock_ctc(layer: keras.layers.Layer, outputs: Any) -> None:
    """If `fit` or `evaluate` would give that loss the padded steps of this call."""
    if not any(covers(get_keras_mask(y), 1) for y in keras.tree.flatten(outputs)):
        return
    for model in scoring_models():
        are_ctc = list(map(_is_stock_ctc, _losses_in_order(model)))
        if any(are_ctc) and layer in _layers_before(model, are_ctc):
            raise ValueError(
                "`keras.losses.CTC` ignores the mask, so it would count the padding as steps. Use "
                "`keras_layers.CTCLoss`, with labels that are ragged or padded with -1."
            )


def _is_stock_ctc(loss: Any) -> bool:
    return loss in ("ctc", "CTC") or wrapped_function(loss) is keras.losses.ctc


def _losses_in_order(model: keras.Model) -> list[Any]:
    loss, names = vars(model).get("loss"), getattr(model, "output_names", None)
    if isinstance(loss, dict) and names and set(loss) <= set(names):
        return [loss.get(name) for name in names]
    return list(keras.tree.flatten(loss))


def _layers_before(model: keras.Model, are_ctc: list[bool]) -> list[keras.layers.Layer]:
    """Those whose steps reach such an output. In a subclassed model, any may."""
    if (graph := graph_of(model)) is None:
        return with_sublayers(model)
    outputs = graph.outputs
    if len(are_ctc) == len(outputs):
        outputs = [y for y, is_ctc in zip(outputs, are_ctc, strict=True) if is_ctc]
    makers = [
        maker_of(x)
        for y in outputs
        for x in upstream(y, lambda x: len(x.shape) > 2 or None in x.shape[1:])
    ]
    layers = (maker for maker in makers if isinstance(maker, keras.layers.Layer))
    return [part for layer in layers for part in with_sublayers(layer)]
