"""The native backend: each primitive is one custom op."""

from typing import Any

import tensorflow as tf

from tf_ops._backends.primitives import Layout
from tf_ops._kernels.library import raw_ops


def as_list(optional: tf.Tensor | None) -> list[tf.Tensor]:
    """An op's optional input is a list of at most one tensor."""
    return [] if optional is None else [optional]


def layout_arguments(layout: Layout) -> dict[str, Any]:
    return {
        "row_splits": as_list(layout.row_splits),
        "segment_ids": as_list(layout.segment_ids),
        "axis": layout.axis,
        "reverse": layout.reverse,
    }


def scan(combiner: str, x: tf.Tensor, layout: Layout, exclusive: bool) -> tf.Tensor:
    return raw_ops.keras_scan_scan(
        x, combiner=combiner, exclusive=exclusive, **layout_arguments(layout)
    )


def recurrence(a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, layout: Layout) -> tf.Tensor:
    return raw_ops.keras_scan_linear_recurrence(a, b, as_list(initial), **layout_arguments(layout))


def select(x: tf.Tensor, indices: tf.Tensor, axis: int, min_channels: int = 0) -> tf.Tensor:
    return raw_ops.keras_scan_select_channels(x, indices, axis=axis, min_channels=min_channels)
