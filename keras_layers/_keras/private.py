"""Every import of Keras's private modules, so that a new version is checked in one place."""

from keras.src.backend.common.masking import get_keras_mask
from keras.src.export.export_utils import get_input_signature

__all__ = ["get_input_signature", "get_keras_mask"]
