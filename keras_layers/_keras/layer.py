"""What every layer does about ragged input."""

import functools
import warnings
from typing import Any

import keras
import tensorflow as tf

from tf_ops import _ragged
from tf_ops._tensorflow import private

Shape = tuple[int | None, ...]

serializable = keras.saving.register_keras_serializable(package="keras_scan")


class RaggedAwareLayer(keras.layers.Layer):
    """A layer that takes dense or ragged input, and decides by the value that it gets.

    Stock layers drop a KerasTensor's ragged flag, so the flag serves only for specs and for XLA.
    """

    # Constructor arguments, which are also attributes and config keys.
    _config_keys: tuple[str, ...] = ()

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self._symbolic_shapes: tuple[Any, ...] = ()
        self._ragged_flags: tuple[bool, ...] = ()

    @private.without_autograph
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = keras.tree.flatten(args[:1])
        if given and all(isinstance(leaf, keras.KerasTensor) for leaf in given):
            self._symbolic_shapes = tuple(tf.TensorShape(leaf.shape) for leaf in given)
            self._ragged_flags = tuple(leaf.ragged for leaf in given)
            if any(self._ragged_flags):
                self.supports_jit = False  # XLA would compile again for each new number of steps.
        elif any(isinstance(leaf, tf.RaggedTensor) for leaf in given):
            if private.is_tracing_for_xla():
                _warn_of_recompiling()
            shapes = self._symbolic_shapes if len(self._symbolic_shapes) == len(given) else ()
            given = list(map(_with_dense_features, given, shapes or [None] * len(given)))
            args = (keras.tree.pack_sequence_as(args[0], given), *args[1:])
        return super().__call__(*args, **kwargs)

    def symbolic_call(self, *args: Any, **kwargs: Any) -> Any:
        given = keras.tree.flatten(args[:1])
        if any(self._ragged_flags) and len(given) == len(self._ragged_flags):
            # The cast to the compute type, between `__call__` and here, drops the ragged flag.
            flagged = [
                keras.KerasTensor(leaf.shape, leaf.dtype, ragged=flag)
                for leaf, flag in zip(given, self._ragged_flags, strict=True)
            ]
            args = (keras.tree.pack_sequence_as(args[0], flagged), *args[1:])
        return super().symbolic_call(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        serialize = keras.saving.serialize_keras_object
        own = {key: serialize(getattr(self, key)) for key in self._config_keys}
        return {**super().get_config(), **own}


def deserialized(config: dict[str, Any], *keys: str) -> dict[str, Any]:
    """`config`, with the Keras objects under these keys made again."""
    deserialize = keras.saving.deserialize_keras_object
    return {
        **config,
        **{key: deserialize(config[key]) for key in keys if isinstance(config[key], dict)},
    }


def spec_like(like: keras.KerasTensor, shape: Shape, dtype: Any = None) -> keras.KerasTensor:
    """The spec of a result that is ragged if `like` is and it keeps an axis of unknown size."""
    return keras.KerasTensor(shape, dtype or like.dtype, ragged=like.ragged and None in shape[1:])


def _with_dense_features(x: Any, declared: tf.TensorShape | None) -> Any:
    """Gives a static size to the feature axes that `tf.ragged.constant` makes ragged."""
    if not isinstance(x, tf.RaggedTensor) or x.ragged_rank == 1:
        return x
    ragged_rank = x.ragged_rank
    if declared is not None and declared.rank == x.shape.rank:
        while ragged_rank > 1 and declared[ragged_rank] is not None:
            ragged_rank -= 1
        x = _ragged.with_ragged_rank(x, ragged_rank, declared)
    elif x.flat_values.shape.rank == 1 and _ragged.is_known_uniform(x.nested_row_splits[-1]):
        x = _ragged.with_ragged_rank(x, ragged_rank - 1)
    return x


@functools.cache
def _warn_of_recompiling() -> None:
    warnings.warn(
        "A keras-scan layer is being compiled by XLA with ragged input, so it will be compiled "
        "again for each new number of steps. Pass `jit_compile=False` to `compile()`, or start the "
        "model with `keras.Input(..., ragged=True)`.",
        RuntimeWarning,
        stacklevel=3,
    )
