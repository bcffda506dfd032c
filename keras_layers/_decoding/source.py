"""What a layer's tags or labels were decoded from. Its loss looks for that on the predictions."""

from typing import Any, NamedTuple

import keras

from keras_layers._keras.private import get_tensor_attr, set_tensor_attr
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.values import Tensor, Values, flat_values

_ATTRIBUTE = "_keras_scan_source"


class Source(NamedTuple):
    layer: keras.layers.Layer
    scores: Batch
    weights: dict[str, Tensor]


def with_source(y: Values, source: Source) -> Values:
    set_tensor_attr(flat_values(y), _ATTRIBUTE, source)
    return y


def source_of(y: Any, kind: type) -> Source | None:
    """If a layer of that kind gave `y`."""
    source: Source | None = get_tensor_attr(flat_values(y), _ATTRIBUTE)
    return source if source is not None and isinstance(source.layer, kind) else None
