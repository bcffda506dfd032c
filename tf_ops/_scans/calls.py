"""The native form: each primitive is one custom op."""

from typing import Any

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._scans.combiners import COMBINERS
from tf_ops._tensorflow.library import IS_NATIVE, SPECS, raw_ops


def _check_combiners() -> None:
    attributes = {
        attribute["name"]: attribute for attribute in SPECS["KerasScan>Scan"]["attributes"]
    }
    if unmatched := set(attributes["combiner"]["choices"]) ^ set(COMBINERS):
        raise ImportError(
            f"The combiners {sorted(unmatched)} are in only one of tf_ops/_scans/combiners.py and "
            "the native library. Add what is missing, and run `make setup`."
        )


if IS_NATIVE:
    _check_combiners()


def as_list(optional: tf.Tensor | None) -> list[tf.Tensor]:
    """An op's optional input is a list of at most one tensor."""
    return [] if optional is None else [optional]


def segments_arguments(segments: Segments) -> dict[str, Any]:
    return {
        "row_splits": as_list(segments.row_splits),
        "segment_ids": as_list(segments.segment_ids),
        "axis": segments.axis,
        "reverse": segments.reverse,
    }


def scan(
    combiner: str,
    x: tf.Tensor,
    segments: Segments,
    exclusive: bool,
    initial: tf.Tensor | None = None,
) -> tf.Tensor:
    options = {"combiner": combiner, "exclusive": exclusive, **segments_arguments(segments)}
    if initial is None and not x.dtype.is_complex:
        return raw_ops.keras_scan_scan(x, **options)
    return raw_ops.keras_scan_scan_v2(x, as_list(initial), **options)


def indexed_scan(
    combiner: str, x: tf.Tensor, segments: Segments, exclusive: bool, initial: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor]:
    y, indices = raw_ops.keras_scan_indexed_scan(
        x, as_list(initial), combiner=combiner, exclusive=exclusive, **segments_arguments(segments)
    )
    return y, indices


def recurrence(
    a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, segments: Segments
) -> tf.Tensor:
    return raw_ops.keras_scan_linear_recurrence_v2(
        a, b, as_list(initial), **segments_arguments(segments)
    )
