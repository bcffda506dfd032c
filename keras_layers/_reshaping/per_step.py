"""PerStep."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.layer import RaggedAwareLayer, Shape, deserialized, serializable, spec_like


@serializable
class PerStep(RaggedAwareLayer):
    """Applies a layer to every step of a ragged batch, as one flat batch with no padding.

    >>> x = tf.ragged.constant([[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0]]], ragged_rank=1)
    >>> keras_layers.PerStep(keras.layers.Dense(8))(x).shape
    TensorShape([2, None, 8])

    Args:
        layer: A layer from one tensor to one tensor. It sees a batch of shape `(steps, ...)`.

    Input shape:
        `(batch, time, ...)`, ragged or dense. Further ragged axes count as steps too.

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
        self.autocast = False  # The wrapped layer casts by its own policy.

    def build(self, input_shape: Shape) -> None:
        step_shape = _split_shape(input_shape)[1]
        if not self.layer.built:
            dtype = (
                "int32"
                if isinstance(self.layer, keras.layers.Embedding)
                else self.layer.input_dtype
            )
            self.layer(keras.KerasTensor((None, *step_shape), dtype))

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if isinstance(inputs, tf.RaggedTensor):
            return inputs.with_flat_values(self.layer(inputs.flat_values, training=training))
        leading, step_shape = _split_shape(inputs.shape)
        shape = tf.shape(inputs)
        sizes, step_sizes = shape[: len(leading)], shape[len(leading) :]
        steps = tf.reshape(inputs, tf.concat([[tf.reduce_prod(sizes)], step_sizes], 0))
        steps.set_shape([None, *step_shape])
        results = self.layer(steps, training=training)
        outputs = tf.reshape(results, tf.concat([sizes, tf.shape(results)[1:]], 0))
        outputs.set_shape([*leading, *results.shape[1:]])
        return outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        leading, step_shape = _split_shape(input_shape)
        return (*leading, *self.layer.compute_output_shape((None, *step_shape))[1:])

    def compute_output_spec(
        self, inputs: keras.KerasTensor, training: bool | None = None
    ) -> keras.KerasTensor:
        leading, step_shape = _split_shape(inputs.shape)
        step = self.layer(keras.KerasTensor((None, *step_shape), inputs.dtype))
        return spec_like(inputs, (*leading, *step.shape[1:]), step.dtype)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "PerStep":
        return cls(**deserialized(config, "layer"))


def _split_shape(shape: Any) -> tuple[Shape, Shape]:
    """The axes that count steps (batch, time, and any of unknown size next), and a step's shape."""
    sizes = tuple(shape)
    if len(sizes) < 2:
        raise ValueError(
            f"PerStep needs input of shape (batch, time, ...). Received: shape {sizes}"
        )
    count = 2
    while count < len(sizes) and sizes[count] is None:
        count += 1
    return sizes[:count], sizes[count:]
