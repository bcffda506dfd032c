"""Where and which way a scan runs, and the primitives that every public op is made of."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf


class Layout(NamedTuple):
    """The scanned axis of a dense tensor, the direction, and at most one source of borders."""

    axis: int
    reverse: bool = False
    row_splits: tf.Tensor | None = None
    segment_ids: tf.Tensor | None = None

    def reversed(self) -> "Layout":
        return self._replace(reverse=not self.reverse)


class Backend(Protocol):
    """The native kernels, or their twins of stock ops. Arguments have been checked."""

    def scan(self, combiner: str, x: tf.Tensor, layout: Layout, exclusive: bool) -> tf.Tensor: ...

    def recurrence(
        self, a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, layout: Layout
    ) -> tf.Tensor: ...

    def select(
        self, x: tf.Tensor, indices: tf.Tensor, axis: int, min_channels: int = 0
    ) -> tf.Tensor: ...


def identity_of(combiner: str, dtype: tf.DType) -> Any:
    """The scalar that changes nothing when combined."""
    if combiner in ("sum", "prod"):
        value = float(combiner == "prod")
    elif dtype.is_integer:
        value = dtype.max if combiner == "min" else dtype.min
    else:
        value = np.inf if combiner == "min" else -np.inf
    return dtype.as_numpy_dtype(value)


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


def widened(x: tf.Tensor) -> tf.Tensor:
    """16-bit floats as float32, and anything else as it is."""
    return tf.cast(x, tf.float32) if x.dtype in (tf.float16, tf.bfloat16) else x
