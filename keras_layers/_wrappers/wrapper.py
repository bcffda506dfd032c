"""The base of the layers that hold another."""

from typing import Any, Self

import keras

from keras_layers._base.layer import SequenceLayer


class Wrapper(SequenceLayer):
    _config_keys = ("layer",)

    def __init__(self, layer: keras.layers.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(layer, keras.layers.Layer):
            raise TypeError(
                "`layer` must be a Keras layer. To use a function, wrap it in "
                f"`keras.layers.Lambda`. Received: layer={layer!r}"
            )
        self.layer = self._held(layer)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls._from_config_holding("layer", config)
