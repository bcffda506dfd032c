"""Says which layer a format cannot hold."""

import contextlib
import re
from collections.abc import Iterator

import keras

from keras_layers._keras.private import with_sublayers
from tf_ops._tensorflow.converters import Format


def refuse_stateful_layers(model: keras.Model) -> None:
    for layer in with_sublayers(model):
        if getattr(layer, "stateful", False):
            raise ValueError(
                f"ONNX cannot hold {_described(layer)}, which is stateful: a file keeps nothing "
                "between calls. Export `Streaming` of a model without that option."
            )


@contextlib.contextmanager
def naming_the_layer(model: keras.Model, target: Format) -> Iterator[None]:
    """Around a converter or a runtime. Their errors have no common type, but they name the op."""
    try:
        yield
    except Exception as error:
        layers = {layer.name: layer for layer in with_sublayers(model)[1:]}
        lines = [line for line in str(error).splitlines() if line.strip()] or [repr(error)]
        what, reason = "this model", lines[0]
        for line in lines:
            # An op's name has a scope for each layer that it is in. One that recurs gets a number.
            scopes = re.findall(r"([\w.-]+)/", line)
            names = [name for scope in scopes for name in (scope, re.sub(r"_\d+$", "", scope))]
            if name := next((name for name in names if name in layers), None):
                what, reason = _described(layers[name]), re.sub(r".*loc\(.*\): ", "", line)
                break
        raise ValueError(f"{target} cannot hold {what}. The reason: {reason:.400}") from error


def _described(layer: keras.layers.Layer) -> str:
    return f"`{layer.name}` ({type(layer).__name__}, {layer.compute_dtype})"
