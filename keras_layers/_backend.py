"""The seam: what the layers need beyond `keras.ops`, from the module for Keras's backend."""

import keras

if keras.backend.backend() != "tensorflow":
    raise ImportError(
        "keras-scan's layers need Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow before "
        f"importing Keras. Received: backend={keras.backend.backend()!r}"
    )

from keras_layers._tensorflow import backend

__all__ = ["backend"]
