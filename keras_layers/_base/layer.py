"""The base of every layer."""

import contextvars
import inspect
import weakref
from collections.abc import MutableMapping
from typing import Any, Self

import keras
from keras import ops

from _keras_scan.dtypes import is_float
from keras_layers._backend import ON_TENSORFLOW, backend
from keras_layers._base.compiled_objectives import refuse_stock_ctc
from keras_layers._keras.config import deserialized
from keras_layers._keras.private import (
    get_keras_mask,
    is_in_a_graph,
    keeping_call_context,
    set_own_trainable,
    upstream,
    without_inner_remat,
)
from keras_layers._keras.shapes import Shape, covers
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.values import Values, cast, dtype_of, flat_values, is_ragged

_PARAMETER_OPTIONS = ("initializer", "regularizer", "constraint")
KERNEL_AND_BIAS_KEYS = tuple(
    f"{name}_{kind}" for kind in _PARAMETER_OPTIONS for name in ("kernel", "bias")
)

_in_call: contextvars.ContextVar[Any] = contextvars.ContextVar("layer", default=None)
_holders: MutableMapping[Any, weakref.WeakSet[Any]] = weakref.WeakKeyDictionary()


class SequenceLayer(backend.Layer):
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
        self._supports_jit: bool | None = None

    @property
    def supports_jit(self) -> bool:
        """Unless it is set, whether the layer knows that its input is dense.

        XLA would compile again for each new number of ragged steps. An axis of unknown length may
        be ragged: wrappers and nested models pass on no more than a shape. On JAX none is.
        """
        if self._supports_jit is not None:
            return self._supports_jit
        return not ON_TENSORFLOW or self._suits_xla()

    @supports_jit.setter
    def supports_jit(self, value: bool) -> None:
        self._supports_jit = value

    @property
    def reads_rows(self) -> bool:
        """Whether the layer takes its input's axis 1 as a sequence."""
        return True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not args and (name := next(iter(inspect.signature(self.call).parameters))) in kwargs:
            args = (kwargs.pop(name),)
        if args:
            args = (self._prepare(args[0]), *args[1:])
        if not any(map(keras.backend.is_keras_tensor, keras.tree.flatten((args, kwargs)))):
            args, kwargs = _with_variables_read((args, kwargs))
        token = _in_call.set(self)
        try:
            with keeping_call_context(), without_inner_remat(self):
                outputs = super().__call__(*args, **kwargs)
        finally:
            _in_call.reset(token)
        refuse_stock_ctc(self, outputs)
        if self._activity_regularizer is not None:
            self._regularize(outputs)
        return outputs

    def rematerialized_call(self, layer_call: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_repeatable():
            return layer_call
        return super().rematerialized_call(layer_call, *args, **kwargs)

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

    def _rule_out_xla(self) -> None:
        """For a layer whose data may be ragged."""
        if ON_TENSORFLOW:
            self.supports_jit = False

    def _suits_xla(self) -> bool:
        return not any(None in shape[1:] for shape in _shapes_in(self.get_build_config()))

    def _cast_type(self, dtype: Any) -> str:
        """The type that `_cast` gives: the policy's for floats, and otherwise the same."""
        dtype = keras.backend.standardize_dtype(dtype)
        return str(self.compute_dtype if self._casts and is_float(dtype) else dtype)

    def _cast(self, x: Values) -> Values:
        if (dtype := self._cast_type(x.dtype)) == dtype_of(x):
            return x
        return backend.keeping_logits(lambda y: cast(y, dtype), x)

    def _prepare(self, inputs: Any) -> Any:
        for x in keras.tree.flatten(inputs):
            if isinstance(x, keras.KerasTensor):
                follows_ragged_data = any(source.ragged for source in upstream(x))
                self.has_seen_ragged_input |= follows_ragged_data
                if None in x.shape[1:] or follows_ragged_data:
                    self._rule_out_xla()
            elif is_ragged(x):
                self.has_seen_ragged_input = True
        return inputs

    def _regularize(self, outputs: Any) -> None:
        for y in keras.tree.flatten(outputs):
            if isinstance(y, keras.KerasTensor):
                continue
            values, mask = flat_values(y), get_keras_mask(y)
            if covers(mask, 1):
                batch = Batch(y, mask, len(mask.shape) - 1)
                values = batch.fill(batch.values)
            loss = self._activity_regularizer(values)
            self.add_loss(ops.divide_no_nan(loss, ops.cast(backend.row_count(y), loss.dtype)))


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
        lambda leaf: backend.as_tensor(leaf) if isinstance(leaf, keras.Variable) else leaf,
        arguments,
    )
