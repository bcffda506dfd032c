"""Importing this refuses any backend of Keras but TensorFlow."""

import keras

if keras.backend.backend() != "tensorflow":
    raise ImportError(
        "keras-scan's layers need Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow before "
        f"importing Keras. Received: backend={keras.backend.backend()!r}"
    )
