"""What XLA changes for an objective, whose batch has as many steps as the data says."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from keras_layers._keras.private import get_keras_mask
from keras_layers._keras.shapes import covers
from keras_layers._objectives.steps import Steps, is_stock
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import flat_values
from keras_layers._tensorflow.logits import keeping_logits
from tf_ops._selection import take
from tf_ops._tensorflow.arguments import Values
from tf_ops._tensorflow.private import is_tracing_for_xla, recording_operations
from tf_ops._tensorflow.varying_sizes import doubtful_operations


def take_steps(values: Values, indices: tf.Tensor) -> Values:
    """XLA can pad the indices of a stock gather, and not those of our kernel."""
    return (tf.gather if is_tracing_for_xla() else take)(values, indices)


def real_steps(x: Values, mask: Any) -> PackedBatch:
    """Exactly those, under XLA too. Layers refuse that there: any op might follow them."""
    return PackedBatch(Batch(x, mask), is_exact=True, take=take_steps)


def nan_unless(conditions: list[tf.Tensor], y_pred: tf.Tensor) -> tf.Tensor:
    """For the portable build, in which nothing can raise under XLA."""
    if not (conditions and is_tracing_for_xla() and y_pred.dtype.is_floating):
        return y_pred
    fits = functools.reduce(tf.logical_and, conditions)
    return keeping_logits(lambda y: tf.where(fits, y, float("nan")), y_pred)


def padded_size(given: Sequence[Any], steps: tf.Tensor) -> tf.Tensor | None:
    """If XLA pads `steps`, which are the real ones of `y_pred`, the most that there can be."""
    if not (is_tracing_for_xla() and any(map(_has_uneven_rows, given))):
        return None
    _, y_pred, _ = given
    return tf.size(flat_values(y_pred)) // tf.maximum(tf.reduce_prod(tf.shape(steps)[1:]), 1)


def at_a_fixed_size(slots: tf.Tensor, batch: Steps) -> Steps:
    """Filled up with copies of the last step. A function of single steps may then use any op."""
    steps, numbers = tf.shape(batch.y_true)[0], tf.range(slots)
    fill = functools.partial(tf.gather, indices=tf.maximum(tf.minimum(numbers, steps - 1), 0))
    y_true, y_pred, weights = (None if y is None else keeping_logits(fill, y) for y in batch[:3])
    return Steps(y_true, y_pred, weights, numbers < steps)


@contextlib.contextmanager
def refusing_doubtful_ops(objective: Any, slots: Any) -> Iterator[None]:
    """Around a call of a loss or metric on the real steps. `slots` is their `padded_size`."""
    if slots is None or is_stock(objective):
        yield
        return
    with recording_operations() as operations:
        yield
    if names := sorted({op.type for op in doubtful_operations(operations)}):
        raise ValueError(
            f"{objective!r} applies {', '.join(names)} to a batch of real steps whose size varies, "
            "which XLA is not known to get right. Pass `jit_compile=False`, or use a function that "
            "returns a value for each step."
        )


def _has_uneven_rows(y: Any) -> bool:
    return isinstance(y, tf.RaggedTensor) or covers(get_keras_mask(y), 1)
