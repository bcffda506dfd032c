"""The seam: what the layers need beyond `keras.ops`, from the module for Keras's backend."""

from typing import TYPE_CHECKING

import keras

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"

if TYPE_CHECKING or ON_TENSORFLOW:
    from keras_layers._tensorflow import backend
elif keras.backend.backend() == "jax":
    from keras_layers._jax import backend
else:
    raise ImportError(
        "keras-scan's layers need Keras's TensorFlow or JAX backend. Set KERAS_BACKEND to "
        f"tensorflow or jax before importing Keras. Received: backend={keras.backend.backend()!r}"
    )

__all__ = ["ON_TENSORFLOW", "backend"]
