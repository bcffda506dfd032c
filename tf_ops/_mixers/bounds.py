"""Under XLA, gives the chunks static shapes even where data decides the steps or the rows.

XLA pads such an axis to a bound, and tracks its true size, from which no layout can be compiled. So
the chunks run on the bounds, as on a batch with masked steps and empty rows. For a size that is
only unknown while tracing, all of this compiles to nothing.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from _keras_scan.heads import Heads
from _keras_scan.segments import Segments
from tf_ops._tensorflow.custom_gradients import with_gradient
from tf_ops._tensorflow.graphs import sizes_of
from tf_ops._tensorflow.private import with_xla_padding

Results = tuple[tf.Tensor, tf.Tensor | None]


def on_bounds(
    run: Callable[[Heads, Segments], Results], heads: Heads, segments: Segments
) -> Results:
    splits, width = segments.row_splits, segments.width
    steps, rows = sizes_of(heads.v)[0], sizes_of(splits)[0] - 1
    if not isinstance(rows, int):
        splits = with_xla_padding(splits)
        splits = tf.gather(splits, tf.minimum(tf.range(tf.size(splits)), rows))
    if tf.is_tensor(width):
        width = tf.size(with_xla_padding(tf.range(width)))
    ids = _padded(segments.segment_ids)
    bounded = segments._replace(row_splits=splits, segment_ids=ids, width=width)
    y, state = run(Heads(*map(_padded, heads)), bounded)
    return _cut(y, steps), _cut(state, rows)


def _padded(x: Any) -> Any:
    """With zeros in the padding of its first axis."""
    if x is None or x.shape[0] is not None:
        return x

    def pad(x: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        x = with_xla_padding(x)
        is_real = tf.reshape(tf.range(tf.shape(x)[0]) < size, [-1] + [1] * (x.shape.rank - 1))
        return tf.where(is_real, x, tf.zeros([], x.dtype))

    return with_gradient(pad, lambda dy, _y, _x, size: [_cut(dy, size)], x, tf.shape(x)[0])


def _cut(x: Any, size: Any) -> Any:
    if x is None or isinstance(size, int):
        return x
    return with_gradient(lambda x, size: x[:size], lambda dy, *_: [_padded(dy)], x, size)
