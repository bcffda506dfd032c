"""Says which layer a format cannot hold."""

import contextlib
import re
from collections.abc import Iterator

import keras

from keras_layers._keras.private import with_sublayers
from keras_layers._streaming.streaming import Streaming
from tf_ops._tensorflow.converters import Format

_REMEDIES = {
    "tf.Ragged|BroadcastArgs": "Put a stock layer on ragged data inside `PerStep`.",
    "TensorList": "For a stock RNN, use `RaggedScan`, or fix all sizes in `input_signature`.",
}


def refuse_stateful_layers(model: keras.Model) -> None:
    """A step passes their states in and out, as it does any others."""
    for layer in [] if isinstance(model, Streaming) else with_sublayers(model):
        if getattr(layer, "stateful", False):
            raise ValueError(
                f"ONNX cannot hold {_described(layer)}, which is stateful: a file keeps nothing "
                "between calls. Export `Streaming(model)` instead."
            )


@contextlib.contextmanager
def naming_the_layer(model: keras.Model, target: Format) -> Iterator[None]:
    """Around a converter or a runtime. Their errors have no common type, but they name the op."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{target} cannot hold {_explained(model, str(error))}") from error


def _explained(model: keras.Model, message: str) -> str:
    """The first op's name in a message is that of the one at fault."""
    what, reason = "this model", message.strip().partition("\n")[0]
    if found := re.search(r"""^.*?["'](\w[\w.-]*/[^"']*).*$""", message, re.MULTILINE):
        reason = re.sub(r".*loc\(.*\): ", "", found[0])
        layers = {layer.name: layer for layer in with_sublayers(model)[1:]}
        # It has a scope for each layer that it is in. One that recurs gets a number.
        scopes = found[1].split("/")[:-1]
        names = [name for scope in scopes for name in (scope, re.sub(r"_\d+$", "", scope))]
        what = next((_described(layers[name]) for name in names if name in layers), what)
    remedies = [remedy for sign, remedy in _REMEDIES.items() if re.search(sign, reason)]
    return " ".join([f"{what}.", *remedies, f"The reason: {reason:.400}"])


def _described(layer: keras.layers.Layer) -> str:
    return f"`{layer.name}` ({type(layer).__name__}, {layer.compute_dtype})"
