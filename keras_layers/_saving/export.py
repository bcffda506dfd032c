"""export_saved_model."""

import os
import tempfile
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from keras_layers._keras.private import get_input_signature
from tf_ops import _ragged
from tf_ops._backends import choice
from tf_ops._tensorflow.assertions import valid_row_splits

_GRAPH_FILE = "saved_model.pb"


def export_saved_model(
    model: keras.Model,
    path: str | os.PathLike[str],
    *,
    portable: bool = False,
    input_signature: Any = None,
) -> None:
    """Writes `model` as a SavedModel with the endpoint `serve`.

    The endpoint takes one argument for each input of the model, in flattened order. A ragged input
    becomes two, `values` and `row_splits` (int64), prefixed with the input's name if the model has
    several. A ragged output becomes a dict with those keys, likewise prefixed among several.
    Unlike `model.export`, this never gives a ragged model a dense signature.

    Args:
        model: A built model.
        path: A local folder. A SavedModel there is replaced, but only by a complete new one.
        portable: Whether to write stock ops only, so that loading needs no plugin.
        input_signature: `tf.TensorSpec`s and `tf.RaggedTensorSpec`s in the structure of the model's
            input, for a model that has no `keras.Input` to tell which are ragged.

    Raises:
        ValueError: If `portable` and a custom op remains. Nothing is then written.
    """
    path = Path(path).resolve()
    if path.exists() and not (path.is_dir() and _is_replaceable(path)):
        raise FileExistsError(f"`path` must be new, empty or a SavedModel. Received: path={path}")
    endpoint, specs = _endpoint(
        model, _declared_inputs(model) if input_signature is None else input_signature
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        draft, old = Path(scratch, "new"), Path(scratch, "old")
        with choice.portable() if portable else choice.native():
            archive = keras.export.ExportArchive()
            archive.track(model)
            archive.add_endpoint("serve", endpoint, specs)
            archive.write_out(str(draft), verbose=False)
        if portable:
            _refuse_custom_ops(draft)
        try:
            if path.exists():
                path.rename(old)
            draft.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


def _is_replaceable(folder: Path) -> bool:
    """Whether the folder holds nothing but a SavedModel's own files."""
    names = {entry.name for entry in folder.iterdir()}
    own = {_GRAPH_FILE, "fingerprint.pb", "assets", "variables"}
    return not names or (_GRAPH_FILE in names and names <= own)


def _declared_inputs(model: keras.Model) -> Any:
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
    return specs[0] if len(specs) == 1 else specs


def _endpoint(model: keras.Model, inputs: Any) -> tuple[Any, list[tf.TensorSpec]]:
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
            output = _ragged.with_ragged_rank(output, 1)
            flat["_".join([*name, "values"])] = output.values
            flat["_".join([*name, "row_splits"])] = tf.cast(output.row_splits, tf.int64)
        else:
            flat["_".join(name)] = output
    return flat


def _refuse_custom_ops(folder: Path) -> None:
    saved = saved_model_pb2.SavedModel.FromString((folder / _GRAPH_FILE).read_bytes())
    ops = set()
    for meta_graph in saved.meta_graphs:
        graph = meta_graph.graph_def
        ops |= {node.op for node in graph.node}
        ops |= {node.op for function in graph.library.function for node in function.node_def}
        ops -= {function.signature.name for function in graph.library.function}
    if custom := sorted(op for op in ops if not hasattr(tf.raw_ops, op)):
        raise ValueError(
            f"The export is not portable: it holds the custom op {', '.join(custom)}. "
            "A concrete function or a loaded SavedModel inside the model keeps the ops that it "
            "was traced with. Call the Python function instead, or trace it in `tf_ops.portable()`."
        )
