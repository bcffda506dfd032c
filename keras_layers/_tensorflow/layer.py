"""Stops a stateful layer from being converted to ONNX, which has no variables."""

from typing import Any

import keras
import tensorflow as tf

from tf_ops._for_layers import may_be_converted

_REASON = "ONNX_cannot_hold_a_stateful_layer/Convert_Streaming_of_the_model_instead"


def keep_out_of_onnx(states: Any) -> None:
    """tf2onnx drops assignments, and would write a model that forgets its states.

    It cannot drop an addition, and then raises an error with the op's name. Nothing else can tell
    it apart from LiteRT's converter, which reads the same SavedModel and keeps the variables.
    """
    if states and may_be_converted():
        state = keras.tree.flatten(states)[0]
        state.value.assign_add(tf.zeros(state.shape, state.dtype), name=_REASON, read_value=False)
