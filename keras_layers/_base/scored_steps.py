"""Where the steps come from that `fit` and `evaluate` give a loss, in case some are padding."""

from collections.abc import Callable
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
    """If that loss would get the padded steps of this call. In a subclassed model, any may."""
    if not any(covers(get_keras_mask(y), 1) for y in keras.tree.flatten(outputs)):
        return
    for model in scoring_models():
        if not any(map(_is_stock_ctc, _losses_in_order(model))):
            continue
        makers = map(maker_of, scored_steps(model, _is_stock_ctc)) if graph_of(model) else [model]
        if any(isinstance(m, keras.layers.Layer) and layer in with_sublayers(m) for m in makers):
            raise ValueError(
                "`keras.losses.CTC` ignores the mask, so it would count the padding as steps. Use "
                "`keras_layers.CTCLoss`, with labels that are ragged or padded with -1."
            )


def scored_steps(model: keras.Model, is_loss: Callable[[Any], bool]) -> list[keras.KerasTensor]:
    """The sequences in a functional model's graph that lead to an output with such a loss."""
    outputs, losses = getattr(graph_of(model), "outputs", []), _losses_in_order(model)
    if len(losses) == len(outputs):
        outputs = [y for y, loss in zip(outputs, losses, strict=True) if is_loss(loss)]
    elif not any(map(is_loss, losses)):
        return []

    def has_steps(x: keras.KerasTensor) -> bool:
        return len(x.shape) > 2 or None in x.shape[1:] or any(x is y for y in outputs)

    return [x for y in outputs for x in upstream(y, has_steps)]


def _is_stock_ctc(loss: Any) -> bool:
    return loss in ("ctc", "CTC") or wrapped_function(loss) is keras.losses.ctc


def _losses_in_order(model: keras.Model) -> list[Any]:
    loss, names = vars(model).get("loss"), getattr(model, "output_names", None)
    if isinstance(loss, dict) and names and set(loss) <= set(names):
        return [loss.get(name) for name in names]
    return list(keras.tree.flatten(loss))
