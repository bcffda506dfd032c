"""PerStep."""

import functools
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.config import deserialized, serializable
from keras_layers._keras.layer import SequenceLayer, sequence_spec
from keras_layers._keras.private import (
    get_keras_mask,
    keeping_logits,
    set_keras_mask,
    with_sublayers,
)
from keras_layers._reshaping.step_mixing import needs_features
from keras_layers._sequences.declared_shapes import Shape
from keras_layers._sequences.masks import broadcast_mask, covers
from keras_layers._sequences.real_steps import RealSteps
from keras_layers._sequences.values import keep_where
from tf_ops._for_layers import is_tracing_for_xla


@serializable
class PerStep(SequenceLayer):
    """Applies a layer to every real step of a batch, as one flat batch with no padding.

    >>> x = tf.ragged.constant([[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0]]], ragged_rank=1)
    >>> keras_layers.PerStep(keras.layers.Dense(8))(x).shape
    TensorShape([2, None, 8])

    The layer never sees a masked step, whose output is 0. A mask that the layer makes, as
    `Embedding(mask_zero=True)` does, is passed on.

    Args:
        layer: A layer from one tensor to one tensor. It sees a batch of shape `(steps, ...)`.

    Input shape:
        `(batch, time, ...)`, ragged or dense. Further axes that are ragged or of unknown size count
        as steps too. If `layer` is or holds one of this package's layers that scan axis 1, it gets
        those axes instead: the words of each sentence, say.

    Output shape:
        `(batch, time, ...)`, with the step's shape that `layer` gives.
    """

    _config_keys = ("layer",)

    def __init__(self, layer: keras.layers.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(layer, keras.layers.Layer):
            raise TypeError(f"`layer` must be a Keras layer. Received: layer={layer!r}")
        self.layer = layer
        self.supports_jit = False
        self._needs_features = functools.cache(functools.partial(needs_features, layer))

    def build(self, input_shape: Shape) -> None:
        is_embedding = isinstance(self.layer, keras.layers.Embedding)
        dtype = "int32" if is_embedding else self.layer.input_dtype
        if not self.layer.built:
            self._step_spec(keras.KerasTensor(input_shape, dtype))

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if self._wraps_scan() and getattr(inputs, "ragged_rank", 0) > 1:
            return self._call_on_inner_rows(inputs, mask, training)
        declared = self._declared.sizes(0, len(inputs.shape))
        shape = [
            None if d == {None} else size for size, d in zip(inputs.shape, declared, strict=True)
        ]
        axis = self._last_step_axis(inputs, shape)
        if covers(mask, 1):
            inputs = RealSteps(inputs, axis=axis).values
            mask = broadcast_mask(mask, inputs, axis + 1)
        steps = RealSteps(inputs, mask, axis)

        results, restore = self._apply(steps, training)
        outputs = keeping_logits(restore, results)
        if (made := get_keras_mask(results)) is not None:
            set_keras_mask(outputs, restore(made))
        elif steps.mask is not None:
            # A layer that knows nothing of masks may still have kept the axes that one covers.
            keeps_axes = not self.layer.supports_masking and (
                outputs.shape[:-1].is_compatible_with(steps.values.shape[:-1])
            )
            set_keras_mask(outputs, steps.mask if keeps_axes else steps.from_slots(steps.is_real))
        return outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        spec = keras.KerasTensor(input_shape, self.layer.input_dtype)
        return tuple(self.compute_output_spec(spec).shape)

    def compute_output_spec(self, inputs: keras.KerasTensor, *args: Any, **kwargs: Any) -> Any:
        axis, step = self._step_spec(inputs)
        leading = inputs.shape[: axis + 1]
        outputs = sequence_spec(inputs, (*leading, *step.shape[1:]), step.dtype)
        if (made := get_keras_mask(step)) is not None:
            set_keras_mask(outputs, sequence_spec(inputs, (*leading, *made.shape[1:]), "bool"))
        return outputs

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "PerStep":
        return cls(**deserialized(config, "layer"))

    def _wraps_scan(self) -> bool:
        return any(getattr(part, "reads_rows", False) for part in with_sublayers(self.layer))

    def _last_step_axis(self, x: Any, shape: Any) -> int:
        """The last of the axes that count steps. The wrapped layer gets those after it."""
        if len(shape) < 2:
            raise ValueError(
                f"PerStep needs input of shape (batch, time, ...). Received: shape {tuple(shape)}"
            )
        axis = 1
        if not self._wraps_scan():
            is_ragged = isinstance(x, tf.RaggedTensor)
            axis = x.ragged_rank if is_ragged else axis
            while not is_ragged and axis + 1 < len(shape) and shape[axis + 1] is None:
                axis += 1
        if axis + 1 < len(shape) or not self._needs_features(tf.as_dtype(x.dtype)):
            return axis
        if axis == 1:
            raise ValueError(
                f"`{self.layer.name}` works along its last axis, which here would be the steps of "
                "the whole batch. Give each step a feature axis, as in `x[..., None]`. "
                f"Received: shape {tuple(shape)}"
            )
        return axis - 1

    def _step_spec(self, inputs: keras.KerasTensor) -> tuple[int, keras.KerasTensor]:
        axis = self._last_step_axis(inputs, inputs.shape)
        shape = (None, *inputs.shape[axis + 1 :])
        has_rows = inputs.ragged and self._wraps_scan() and shape[1:2] == (None,)
        return axis, self.layer(keras.KerasTensor(shape, inputs.dtype, ragged=has_rows))

    def _apply(self, steps: RealSteps, training: bool | None) -> tuple[tf.Tensor, Any]:
        """The wrapped layer's results, and the function that puts such results in their places."""
        if steps.mask is None:
            return self.layer(steps.slots(steps.values), training=training), steps.from_slots
        x = steps.fill(steps.values)
        if not is_tracing_for_xla():
            mask = steps.pack(steps.mask) if covers(steps.mask, steps.axis + 1) else None
            return self._call_with_mask(steps.pack(x), mask, training), steps.unpack
        # XLA needs a fixed size, so a real step stands in for the absent ones.
        slots, is_real = steps.slots(x), steps.is_real
        batch = keep_where(is_real, slots, tf.gather(slots, tf.argmax(tf.cast(is_real, tf.int32))))
        results = self._call_with_mask(batch, steps.slots(steps.mask), training)
        return results, lambda y: steps.from_slots(keep_where(is_real, y))

    def _call_with_mask(self, batch: tf.Tensor, mask: Any, training: bool | None) -> tf.Tensor:
        # Keras's Softmax would take the mask for one over its features.
        if not isinstance(self.layer, keras.layers.Softmax):
            set_keras_mask(batch, mask)
        return self.layer(batch, training=training)

    def _call_on_inner_rows(self, x: tf.RaggedTensor, mask: Any, training: bool | None) -> Any:
        rows = x.values.with_values(x.values.values)  # A new object, to carry the mask.
        if covers(mask, 1):
            set_keras_mask(rows, broadcast_mask(mask, x, x.ragged_rank + 1).values)
        results = self.layer(rows, training=training)
        outputs = x.with_values(results)
        if (made := get_keras_mask(results)) is not None:
            set_keras_mask(outputs, x.with_values(made))
        elif covers(mask, 2):
            set_keras_mask(
                outputs, x.with_values(RealSteps(rows, get_keras_mask(rows)).has_steps())
            )
        return outputs
