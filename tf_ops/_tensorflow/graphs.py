"""Which graph and scope new ops go into."""

import contextlib
from typing import Any

import tensorflow as tf


def name_scope(name: str | None, default: str) -> contextlib.AbstractContextManager[Any]:
    """Names matter only in a graph, and a scope would be a fifth of a small eager call."""
    return contextlib.nullcontext() if tf.executing_eagerly() else tf.name_scope(name or default)


def in_this_graph(nest: Any) -> Any:
    """A nest with its tensors copied into the current graph.

    A custom gradient may close over the tensors of its own graph alone. Those of an enclosing one
    cannot be found again from the gradient of a cond, a loop or a function.
    """

    def copy(leaf: Any) -> Any:
        if tf.is_tensor(leaf) and leaf.dtype == tf.resource:  # XLA cannot follow a copied handle.
            return tf.compat.v1.get_default_graph().capture(leaf)
        return tf.identity(leaf) if tf.is_tensor(leaf) else leaf

    return tf.nest.map_structure(copy, nest)
