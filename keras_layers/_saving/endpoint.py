"""A model as a function of dense tensors, which is all that a SavedModel's signature can hold."""

import warnings
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.private import get_input_signature, with_sublayers
from keras_layers._reshaping.to_ragged import ToRagged
from tf_ops._for_layers import valid_row_splits, with_ragged_rank


def declared_inputs(model: keras.Model) -> Any:
    signature = get_input_signature(model)  # Also checks that this is a built model.
    inputs = keras.tree.flatten(getattr(model, "inputs", None) or [])

    def spec(given: Any, declared: Any) -> tf.TypeSpec:
        if declared is not None and declared.ragged:
            depth = max(axis for axis, size in enumerate(given.shape) if size is None or axis == 1)
            return tf.RaggedTensorSpec((None, None, *given.shape[2:]), given.dtype, depth)
        return tf.TensorSpec(given.shape, given.dtype, given.name)

    flat = keras.tree.flatten(signature)
    specs = keras.tree.pack_sequence_as(
        signature, list(map(spec, flat, inputs or [None] * len(flat)))
    )
    specs = specs[0] if len(specs) == 1 else specs
    if _may_be_ragged(model, specs):
        warnings.warn(
            "The model has an input of unknown length that is not declared ragged, so it gets a "
            "dense signature. `clone_model` and models with no `keras.Input` lose that flag. Pass "
            "`input_signature`, with a tf.RaggedTensorSpec or a tf.TensorSpec, to say which it is.",
            stacklevel=3,
        )
    return specs


def _may_be_ragged(model: keras.Model, specs: Any) -> bool:
    """Whether an input's length is unknown, and nothing in the model shows that it is padded."""
    leaves = tf.nest.flatten(specs)
    if any(isinstance(spec, tf.RaggedTensorSpec) for spec in leaves):
        return False
    is_padded = any(
        isinstance(layer, keras.layers.Masking | ToRagged) or getattr(layer, "mask_zero", False)
        for layer in with_sublayers(model)
    )
    return not is_padded and any(
        spec.shape[1:2] == [None] and spec.shape[2:].is_fully_defined() for spec in leaves
    )


def endpoint_of(model: keras.Model, inputs: Any) -> tuple[Any, list[tf.TensorSpec]]:
    """A function of dense tensors alone, and the specs of its arguments."""
    leaves = tf.nest.flatten(inputs)
    names = [tensor.name for tensor in getattr(model, "inputs", None) or []]
    specs = []
    for i, leaf in enumerate(leaves):
        name = getattr(leaf, "name", None) or (names[i] if i < len(names) else f"input_{i}")
        if not isinstance(leaf, tf.RaggedTensorSpec):
            specs.append(tf.TensorSpec(leaf.shape, leaf.dtype, name))
            continue
        if leaf.ragged_rank != 1:
            raise ValueError(f"A ragged input must have one ragged axis. Received: {name}={leaf}")
        prefix = f"{name}_" if len(leaves) > 1 else ""
        specs.append(tf.TensorSpec([None] + leaf.shape[2:], leaf.dtype, prefix + "values"))
        specs.append(tf.TensorSpec([None], tf.int64, prefix + "row_splits"))

    def serve(*arguments: tf.Tensor) -> Any:
        remaining = iter(arguments)
        given = [
            _checked_ragged(next(remaining), next(remaining))
            if isinstance(leaf, tf.RaggedTensorSpec)
            else next(remaining)
            for leaf in leaves
        ]
        outputs = model(tf.nest.pack_sequence_as(inputs, given), training=False)
        return _as_dense_tensors(outputs)

    return serve, specs


def _checked_ragged(values: tf.Tensor, row_splits: tf.Tensor) -> tf.RaggedTensor:
    row_splits = valid_row_splits(row_splits, tf.shape(values)[0])
    return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)


def _as_dense_tensors(outputs: Any) -> Any:
    """A signature cannot nest, so outputs that include a ragged one become one flat dict."""
    if not any(isinstance(output, tf.RaggedTensor) for output in tf.nest.flatten(outputs)):
        return outputs
    flat = {}
    for path, output in keras.tree.flatten_with_path(outputs):
        name = [key if isinstance(key, str) else f"output_{key}" for key in path]
        if isinstance(output, tf.RaggedTensor):
            output = with_ragged_rank(output, 1)
            flat["_".join([*name, "values"])] = output.values
            flat["_".join([*name, "row_splits"])] = tf.cast(output.row_splits, tf.int64)
        else:
            flat["_".join(name)] = output
    return flat
