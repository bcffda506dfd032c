"""What TensorFlow adds to every layer."""

import contextlib
import contextvars
import functools
import warnings
from typing import Any

import keras
import tensorflow as tf

import tf_ops
from keras_layers._keras.private import FullyCheckpointed, format_of_export
from keras_layers._keras.shapes import covers
from keras_layers._tensorflow.declared_inputs import DeclaredInputs
from keras_layers._tensorflow.declared_ragged import (
    refuse_unmasked_padding,
    warn_if_fit_cannot_split,
)
from keras_layers._tensorflow.remat import call_through
from tf_ops._tensorflow.converters import may_be_converted, without_spares
from tf_ops._tensorflow.private import (
    is_tracing_for_xla,
    keeping_matmuls_unfused,
    without_autograph,
)

_REASON = "ONNX_cannot_hold_a_stateful_layer/Convert_Streaming_of_the_model_instead"
_is_nested: contextvars.ContextVar[bool] = contextvars.ContextVar("nested", default=False)


@without_autograph
class Layer(FullyCheckpointed):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._declared = DeclaredInputs()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            if target := not tf.executing_eagerly() and format_of_export():
                stack.enter_context(tf_ops.portable())
            if target == "onnx":  # Only LiteRT's quantizer needs them.
                stack.enter_context(without_spares())
            args = (self._as_declared(args[0]), *args[1:]) if args else args
            is_outermost = not _is_nested.get()
            stack.callback(_is_nested.reset, _is_nested.set(True))
            with keeping_matmuls_unfused():
                outputs = super().__call__(*args, **kwargs)
            if is_outermost and not covers(kwargs.get("mask"), 1):
                refuse_unmasked_padding((args, outputs))
            _keep_out_of_onnx(getattr(self, "states", None))
        return outputs

    def rematerialized_call(self, layer_call: Any, *args: Any, **kwargs: Any) -> Any:
        specs = keras.tree.map_structure(
            lambda x: keras.KerasTensor(x.shape, x.dtype.name), args[0]
        )
        remat = super().rematerialized_call
        return functools.partial(call_through, lambda call: remat(call, specs), layer_call)

    def _as_declared(self, inputs: Any) -> Any:
        leaves = keras.tree.flatten(inputs)
        if symbolic := [x for x in leaves if isinstance(x, keras.KerasTensor)]:
            self._declared.add(leaves)
        for x in symbolic:
            warn_if_fit_cannot_split(x)
        if is_tracing_for_xla() and any(isinstance(x, tf.RaggedTensor) for x in leaves):
            _warn_of_recompiling()
        adapted = [self._declared.adapted(*pair) for pair in enumerate(leaves)]
        is_changed = any(x is not y for x, y in zip(leaves, adapted, strict=True))
        return keras.tree.pack_sequence_as(inputs, adapted) if is_changed else inputs


def _keep_out_of_onnx(states: Any) -> None:
    """tf2onnx drops assignments, and would write a model that forgets its states.

    It cannot drop an addition, and then raises an error with the op's name. Nothing else can tell
    it apart from LiteRT's converter, which reads the same SavedModel and keeps the variables.
    """
    if states and may_be_converted():
        state = keras.tree.flatten(states)[0]
        state.value.assign_add(tf.zeros(state.shape, state.dtype), name=_REASON, read_value=False)


@functools.cache
def _warn_of_recompiling() -> None:
    warnings.warn(
        "A keras-scan layer is being compiled by XLA with ragged input, so it will be compiled "
        "again for each new number of steps. Pass `jit_compile=False` to `compile()`, or start the "
        "model with `keras.Input(..., ragged=True)`.",
        RuntimeWarning,
        stacklevel=5,
    )
