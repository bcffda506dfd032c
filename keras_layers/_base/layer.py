"""The base of every layer."""

import contextlib
import contextvars
import functools
import inspect
import warnings
import weakref
from collections.abc import MutableMapping
from typing import Any, Self

import keras
import tensorflow as tf

import tf_ops
from keras_layers._keras.config import deserialized
from keras_layers._keras.private import (
    FullyCheckpointed,
    format_of_export,
    get_keras_mask,
    is_in_a_graph,
    keeping_call_context,
    keeping_logits,
    set_keras_mask,
    set_own_trainable,
    upstream,
    without_inner_remat,
)
from keras_layers._keras.shapes import Shape, covers
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.values import flat_values, map_values
from keras_layers._tensorflow.declared_inputs import DeclaredShapes
from keras_layers._tensorflow.declared_ragged import (
    refuse_unmasked_padding,
    warn_if_fit_cannot_split,
)
from keras_layers._tensorflow.layer import keep_out_of_onnx
from keras_layers._tensorflow.remat import call_through
from tf_ops._for_layers import (
    is_tracing_for_xla,
    keeping_matmuls_unfused,
    without_autograph,
    without_spares,
)

_PARAMETER_OPTIONS = ("initializer", "regularizer", "constraint")
KERNEL_AND_BIAS_KEYS = tuple(
    f"{name}_{kind}" for kind in _PARAMETER_OPTIONS for name in ("kernel", "bias")
)

_in_call: contextvars.ContextVar[Any] = contextvars.ContextVar("layer", default=None)
_holders: MutableMapping[Any, weakref.WeakSet[Any]] = weakref.WeakKeyDictionary()


@without_autograph
class SequenceLayer(FullyCheckpointed):
    """A layer that takes dense or ragged input, and decides by the value that it gets.

    Stock layers drop a KerasTensor's ragged flag, so the flag serves only for specs and for XLA.
    Keras's autocast drops it too, and would round gates and states, so layers call `_cast` instead.
    """

    # Constructor arguments, which are also attributes and config keys.
    _config_keys: tuple[str, ...] = ()

    def __init__(self, *, has_seen_ragged_input: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # It is in the config because `clone_model` drops the flag of a `keras.Input`.
        self.has_seen_ragged_input = has_seen_ragged_input
        self.supports_masking = True
        self._casts, self.autocast = kwargs.get("autocast", True), False
        self._declared = DeclaredShapes()
        self._supports_jit: bool | None = None

    @property
    def supports_jit(self) -> bool:
        """Unless it is set, whether the layer knows that its input is dense.

        XLA would compile again for each new number of ragged steps. An axis of unknown length may
        be ragged: wrappers and nested models pass on no more than a shape.
        """
        return self._suits_xla() if self._supports_jit is None else self._supports_jit

    @supports_jit.setter
    def supports_jit(self, value: bool) -> None:
        self._supports_jit = value

    @property
    def reads_rows(self) -> bool:
        """Whether the layer takes its input's axis 1 as a sequence."""
        return True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            if target := format_of_export():
                stack.enter_context(tf_ops.portable())
            if target == "onnx":  # Only LiteRT's quantizer needs them.
                stack.enter_context(without_spares())
            return self._call_with_keras(*args, **kwargs)

    def _call_with_keras(self, /, *args: Any, **kwargs: Any) -> Any:
        if not args and (name := next(iter(inspect.signature(self.call).parameters))) in kwargs:
            args = (kwargs.pop(name),)
        if args:
            args = (self._prepare(args[0]), *args[1:])
        if not any(map(keras.backend.is_keras_tensor, keras.tree.flatten((args, kwargs)))):
            args, kwargs = _with_variables_read((args, kwargs))
        token = _in_call.set(self)
        try:
            with keeping_call_context(), keeping_matmuls_unfused(), without_inner_remat(self):
                outputs = super().__call__(*args, **kwargs)
        finally:
            _in_call.reset(token)
        if _in_call.get() is None and not covers(kwargs.get("mask"), 1):
            refuse_unmasked_padding((args, outputs))
        keep_out_of_onnx(getattr(self, "states", None))
        if self._activity_regularizer is not None:
            self._regularize(outputs)
        return outputs

    def rematerialized_call(self, layer_call: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_repeatable():
            return layer_call
        specs = keras.tree.map_structure(
            lambda x: keras.KerasTensor(x.shape, x.dtype.name), args[0]
        )
        remat = super().rematerialized_call
        return functools.partial(call_through, lambda call: remat(call, specs), layer_call)

    @property
    def activity_regularizer(self) -> Any:
        # Keras fails on ragged outputs, and counts padding, so it does not get to apply this.
        return None if _in_call.get() is self else self._activity_regularizer

    @activity_regularizer.setter
    def activity_regularizer(self, regularizer: Any) -> None:
        self._activity_regularizer = regularizer

    def get_config(self) -> dict[str, Any]:
        own = {key: _serialized(getattr(self, key)) for key in self._config_keys}
        own |= {"has_seen_ragged_input": True} if self.has_seen_ragged_input else {}
        return {**super().get_config(), **own}

    @classmethod
    def _from_config_holding(cls, key: str, config: dict[str, Any]) -> Self:
        """From a config that has a layer under this key, which says itself whether it trains."""
        layer = cls(**deserialized(config, key) | {"trainable": True})
        set_own_trainable(layer, config.get("trainable", True))
        return layer

    def _held(self, part: Any) -> Any:
        """`part`, frozen if this layer is. Keras applies that argument to no sublayer."""
        if isinstance(part, keras.layers.Layer):
            _holders.setdefault(part, weakref.WeakSet()).add(self)
            if not self.trainable:
                part.trainable = False
        return part

    def _configure_parameter(
        self, name: str, initializer: Any, regularizer: Any, constraint: Any
    ) -> None:
        """Sets the attributes `<name>_initializer` and so on, as Keras's layers have them."""
        setattr(self, f"{name}_initializer", keras.initializers.get(initializer))
        setattr(self, f"{name}_regularizer", keras.regularizers.get(regularizer))
        setattr(self, f"{name}_constraint", keras.constraints.get(constraint))

    def _add_parameter(self, name: str, shape: Shape) -> keras.Variable:
        """A weight that `_configure_parameter` has set up."""
        options = {kind: getattr(self, f"{name}_{kind}") for kind in _PARAMETER_OPTIONS}
        return self.add_weight(name=name, shape=shape, **options)

    def _is_repeatable(self) -> bool:
        """Whether a call does nothing but give its outputs' values, the same each time."""
        return False

    def _suits_xla(self) -> bool:
        return not any(None in shape[1:] for shape in _shapes_in(self.get_build_config()))

    def _cast_type(self, dtype: Any) -> str:
        """The type that `_cast` gives: the policy's for floats, and otherwise the same."""
        dtype = tf.as_dtype(dtype)
        return str(self.compute_dtype if self._casts and dtype.is_floating else dtype.name)

    def _cast(self, x: Any) -> Any:
        if (dtype := self._cast_type(x.dtype)) == x.dtype.name:
            return x
        return keeping_logits(functools.partial(map_values, lambda v: tf.cast(v, dtype)), x)

    def _prepare(self, inputs: Any) -> Any:
        leaves = keras.tree.flatten(inputs)
        for position, leaf in enumerate(leaves):
            if isinstance(leaf, keras.KerasTensor):
                self._declared.add(position, leaf.shape)
                follows_ragged_data = any(x.ragged for x in upstream(leaf))
                self.has_seen_ragged_input |= follows_ragged_data
                warn_if_fit_cannot_split(leaf)
                if None in leaf.shape[1:] or follows_ragged_data:
                    self.supports_jit = False
        if not any(isinstance(leaf, tf.RaggedTensor) for leaf in leaves):
            return inputs
        self.has_seen_ragged_input = True
        if is_tracing_for_xla():
            _warn_of_recompiling()
        prepared = [
            keeping_logits(functools.partial(self._declared.with_dense_features, position), leaf)
            for position, leaf in enumerate(leaves)
        ]
        for leaf, given in zip(prepared, leaves, strict=True):
            if leaf is not given:
                set_keras_mask(leaf, get_keras_mask(given))
        return keras.tree.pack_sequence_as(inputs, prepared)

    def _regularize(self, outputs: Any) -> None:
        for y in keras.tree.flatten(outputs):
            if isinstance(y, keras.KerasTensor):
                continue
            mask = get_keras_mask(y)
            real = RealSteps(y, mask, len(mask.shape) - 1).fill(y) if covers(mask, 1) else y
            loss = self._activity_regularizer(flat_values(real))
            batch = y.nrows() if isinstance(y, tf.RaggedTensor) else tf.shape(y)[0]
            self.add_loss(tf.math.divide_no_nan(loss, tf.cast(batch, loss.dtype)))


def _serialized(value: Any) -> Any:
    config = keras.saving.serialize_keras_object(value)
    is_layer = isinstance(value, keras.layers.Layer)
    if is_layer and len(_holders.get(value, ())) + is_in_a_graph(value) > 1:
        # Keras marks the first use only on meeting the second, when it has copied this config.
        config["shared_object_id"] = id(value)
    return config


def _shapes_in(nest: Any) -> list[Shape]:
    parts = list(nest.values()) if isinstance(nest, dict) else list(nest or ())
    if all(isinstance(part, int | None) for part in parts):
        return [tuple(parts)]
    return [shape for part in parts for shape in _shapes_in(part)]


def _with_variables_read(arguments: Any) -> Any:
    """Read inside `call`, a variable would be rounded to the layer's compute type."""
    if not any(isinstance(leaf, keras.Variable) for leaf in keras.tree.flatten(arguments)):
        return arguments
    return keras.tree.map_structure(
        lambda leaf: tf.convert_to_tensor(leaf) if isinstance(leaf, keras.Variable) else leaf,
        arguments,
    )


@functools.cache
def _warn_of_recompiling() -> None:
    warnings.warn(
        "A keras-scan layer is being compiled by XLA with ragged input, so it will be compiled "
        "again for each new number of steps. Pass `jit_compile=False` to `compile()`, or start the "
        "model with `keras.Input(..., ragged=True)`.",
        RuntimeWarning,
        stacklevel=5,
    )
