"""The native form: each primitive is one custom op."""

from typing import Any

import tensorflow as tf

from tf_ops._forms.primitives import Route
from tf_ops._kernels.library import raw_ops


def as_list(optional: tf.Tensor | None) -> list[tf.Tensor]:
    """An op's optional input is a list of at most one tensor."""
    return [] if optional is None else [optional]


def route_arguments(route: Route) -> dict[str, Any]:
    return {
        "row_splits": as_list(route.row_splits),
        "segment_ids": as_list(route.segment_ids),
        "axis": route.axis,
        "reverse": route.reverse,
    }


def scan(combiner: str, x: tf.Tensor, route: Route, exclusive: bool) -> tf.Tensor:
    return raw_ops.keras_scan_scan(
        x, combiner=combiner, exclusive=exclusive, **route_arguments(route)
    )


def recurrence(a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, route: Route) -> tf.Tensor:
    return raw_ops.keras_scan_linear_recurrence(a, b, as_list(initial), **route_arguments(route))


def select(x: tf.Tensor, indices: tf.Tensor, axis: int, min_channels: int = 0) -> tf.Tensor:
    return raw_ops.keras_scan_select_channels(x, indices, axis=axis, min_channels=min_channels)
