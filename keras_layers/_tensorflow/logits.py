"""The logits behind a softmax or sigmoid.

Keras's cross-entropies look for those. Without them they clip, and a bad miss gets no gradient.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_layers._keras.private import get_logits, set_logits


def keeping_logits(move: Callable[[Any], Any], x: Any) -> Any:
    """`move(x)`, which only moves or casts values, with its logits moved too."""
    moved = move(x)
    flat, moved_flat = (getattr(y, "flat_values", y) for y in (x, moved))
    logits = get_logits(flat)
    if logits is None and tf.is_symbolic_tensor(flat) and flat.op.type in ("Softmax", "Sigmoid"):
        logits = flat.op.inputs[0]
    if logits is None and get_logits(x) is not None:
        logits = _flat_logits(x, get_logits(x))
    if logits is not None and get_logits(moved_flat) is None:
        moved_logits = move(x.with_flat_values(logits) if flat is not x else logits)
        set_logits(moved_flat, getattr(moved_logits, "flat_values", moved_logits))
    return moved


def _flat_logits(y: tf.RaggedTensor, logits: tf.RaggedTensor) -> tf.Tensor:
    """Behind a bare activation. A softmax over the steps has some too, which no loss can use."""
    values = y.flat_values
    readings = [tf.sigmoid(logits), *([tf.nn.softmax(logits)] if y.shape.rank > 2 else [])]
    fit = [tf.reduce_all(tf.abs(reading.flat_values - values) <= 1e-6) for reading in readings]
    p = tf.clip_by_value(tf.cast(values, tf.float32), 1e-7, 1 - 1e-7)
    return tf.where(
        tf.reduce_any(fit), logits.flat_values, tf.cast(tf.math.log(p / (1 - p)), y.dtype)
    )
