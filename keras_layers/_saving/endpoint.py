"""A model as a function of dense tensors, which is all that a SavedModel's signature can hold."""

import collections
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_layers._keras.private import get_input_signature, with_sublayers
from keras_layers._reshaping.to_ragged import ToRagged
from keras_layers._streaming.streaming import Streaming
from tf_ops._tensorflow.arguments import Values
from tf_ops._tensorflow.assertions import valid_row_splits
from tf_ops._tensorflow.ragged import with_ragged_rank

_DEEPER_THAN_THE_INPUT = (
    "An exported output has no more ragged axes than the inputs have. For more, have the model "
    "return the output's `flat_values` and `nested_row_splits`."
)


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
        raise ValueError(
            "The model's layers have had ragged input, but it declares none. `clone_model` and "
            "models with no `keras.Input` lose that flag. Pass `input_signature`, with a "
            "tf.RaggedTensorSpec or a tf.TensorSpec, to say which it takes."
        )
    return specs


def _may_be_ragged(model: keras.Model, specs: Any) -> bool:
    """Whether an input's length is unknown, and the model's layers suggest that it is ragged."""
    leaves = tf.nest.flatten(specs)
    if any(isinstance(spec, tf.RaggedTensorSpec) for spec in leaves):
        return False
    if not any(getattr(layer, "has_seen_ragged_input", False) for layer in with_sublayers(model)):
        return False
    is_padded = any(
        isinstance(layer, keras.layers.Masking | Streaming)
        or (isinstance(layer, ToRagged) and not layer.takes_like)
        or getattr(layer, "mask_zero", False)
        for layer in with_sublayers(model)
    )
    return not is_padded and any(
        spec.shape[1:2] == [None] and spec.shape[2:].is_fully_defined() for spec in leaves
    )


def given_names(model: keras.Model, inputs: Any) -> list[str | None]:
    """For each spec, its own name, or else that of the `keras.Input` that it stands for."""
    own = [tensor.name for tensor in getattr(model, "inputs", None) or []]
    if isinstance(inputs, dict) and set(inputs) == set(own):  # Keras then goes by name.
        own = sorted(own)
    return [
        getattr(leaf, "name", None) or (own[i] if i < len(own) else None)
        for i, leaf in enumerate(tf.nest.flatten(inputs))
    ]


def endpoint_of(
    model: keras.Model, inputs: Any, names: list[str], as_tensors: Callable[[Any, int], Any]
) -> tuple[Any, list[list[tf.TensorSpec]]]:
    """A function of dense tensors alone, and the specs of each input's values and row splits.

    `as_tensors` gets the outputs, and how many ragged axes they may have.
    """
    groups = [
        _ragged_specs(leaf, f"{name}_" if len(names) > 1 else "")
        if isinstance(leaf, tf.RaggedTensorSpec)
        else [tf.TensorSpec(leaf.shape, leaf.dtype, name)]
        for leaf, name in zip(tf.nest.flatten(inputs), names, strict=True)
    ]

    def serve(*arguments: tf.Tensor) -> Any:
        parts = tf.nest.pack_sequence_as(groups, arguments)
        given = list(map(_checked_input, parts, groups))
        outputs = model(tf.nest.pack_sequence_as(inputs, given), training=False)
        return as_tensors(outputs, max(1, *(len(group) - 1 for group in groups)))

    return serve, groups


def _ragged_specs(spec: tf.RaggedTensorSpec, prefix: str) -> list[tf.TensorSpec]:
    if spec.ragged_rank < 1:
        raise ValueError(f"A ragged input must have a ragged axis. Received: {spec}")
    depth = _uneven_depth(spec.shape, spec.ragged_rank)
    return [
        tf.TensorSpec([None] + spec.shape[depth + 1 :], spec.dtype, prefix + "values"),
        *(tf.TensorSpec([None], tf.int64, prefix + name) for name in _names_of_splits(depth)),
    ]


def _uneven_depth(shape: tf.TensorShape, ragged_rank: int) -> int:
    """The ragged rank without the innermost axes of known size, which stay in the values."""
    return max(axis for axis in range(1, ragged_rank + 1) if axis == 1 or shape[axis] is None)


def _names_of_splits(depth: int) -> list[str]:
    return ["row_splits"] if depth == 1 else [f"row_splits_{level}" for level in range(depth)]


def _checked_input(parts: list[tf.Tensor], specs: list[tf.TensorSpec]) -> Values:
    x, *nested_splits = parts
    count, counted = tf.shape(x)[0] if nested_splits else None, "steps"
    for splits, spec in zip(nested_splits[::-1], specs[::-1], strict=False):
        splits = valid_row_splits(splits, count, spec.name, counted)
        x = tf.RaggedTensor.from_row_splits(x, splits, validate=False)
        count, counted = tf.size(splits) - 1, f"rows in {spec.name}"
    return x


def as_dense_tensors(outputs: Any, input_depth: int) -> Any:
    """A signature cannot nest, so outputs that include a ragged one become one flat dict."""
    has_ragged = any(isinstance(output, tf.RaggedTensor) for output in tf.nest.flatten(outputs))
    return as_named_tensors(outputs, input_depth) if has_ragged else outputs


def as_named_tensors(outputs: Any, input_depth: int) -> dict[str, tf.Tensor]:
    flat: list[tuple[str, tf.Tensor]] = []
    for path, output in keras.tree.flatten_with_path(outputs):
        name = [key if isinstance(key, str) else f"output_{key}" for key in path]
        if not isinstance(output, tf.RaggedTensor):
            flat.append(("_".join(name), output))
            continue
        depth = _uneven_depth(output.shape, min(output.ragged_rank, input_depth))
        output = with_ragged_rank(output, depth, remedy=_DEEPER_THAN_THE_INPUT)
        flat.append(("_".join([*name, "values"]), output.flat_values))
        for key, splits in zip(_names_of_splits(depth), output.nested_row_splits, strict=True):
            flat.append(("_".join([*name, key]), tf.cast(splits, tf.int64)))
    counts = collections.Counter(key for key, _ in flat)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise ValueError(
            "An export joins nested keys with `_`, and adds `_values` and `_row_splits` to a "
            f"ragged output's. Rename an output, as two would be called {', '.join(repeated)}."
        )
    return dict(flat)
