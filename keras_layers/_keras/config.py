"""Registering and restoring Keras objects."""

from typing import Any

import keras

serializable = keras.saving.register_keras_serializable(package="keras_scan")


def deserialized(config: dict[str, Any], *keys: str) -> dict[str, Any]:
    """`config`, with the Keras objects under these keys made again."""
    deserialize = keras.saving.deserialize_keras_object
    return {
        **config,
        **{key: deserialize(config[key]) for key in keys if isinstance(config[key], dict)},
    }
