"""RealSteps: the one description of a batch of sequences, under every layer, loss and metric."""

import functools
import math
from typing import Any

import tensorflow as tf

import tf_ops
from keras_layers._keras.shapes import covers
from keras_layers._sequences.masks import broadcast_mask
from keras_layers._sequences.values import (
    flat_values,
    keep_where,
    map_values,
    take_or_fill,
    with_values,
)
from keras_layers._tensorflow.ragged import flip_rows
from tf_ops._for_layers import (
    Values,
    checked_row_splits,
    is_tracing_for_xla,
    may_be_converted,
    on_host,
    placed,
    positions,
    take,
    with_ragged_rank,
)


class RealSteps:
    """Which steps of a plain, ragged or masked batch are real, along one axis.

    Every place on that axis is a *slot*. A slot is *absent* if a mask hides it, and is otherwise a
    real step. Methods take and give tensors with the slots of `values`, whatever their features.

    Attributes:
        values: The data, with any axes after `axis` dense.
        mask: None if every slot is real. Else booleans in the form of `values`, over the axes up to
            `axis` at least. A Keras mask that ends before `axis` does not concern it.
    """

    def __init__(self, values: Values, mask: Any = None, axis: int = 1) -> None:
        self.values, self.axis = with_ragged_rank(values, axis), axis
        self.mask = broadcast_mask(mask, self.values, axis + 1) if covers(mask, axis) else None

    # For scans, which run over all slots.

    def fill(self, x: Values, absent: Any = None) -> Values:
        """`x` with `absent`, or zeros, in the absent slots. What they held gets no gradient."""
        return keep_where(self.mask, x, absent)

    def count(self, reverse: bool, exclusive: bool = False, segment_ids: Any = None) -> Values:
        """The real steps that a scan has met at each slot."""
        mask = self.mask
        if mask is None:
            features = len(self.values.shape) - self.axis - 1
            mask = map_values(
                lambda v: tf.ones(tf.shape(v)[: v.shape.rank - features], tf.bool), self.values
            )
        # Not int32, which TensorFlow keeps on the host.
        ones = tf.cast(mask, tf.int64)
        return tf_ops.cumsum(ones, self.axis, exclusive, reverse, segment_ids=segment_ids)

    def fill_before_start(
        self, x: Values, absent: Any, reverse: bool, exclusive: bool = False
    ) -> Values:
        """`x` with `absent` until a scan has met a real step."""
        if self.mask is None:
            return x
        return keep_where(self._has_started(reverse, exclusive), x, absent)

    def last(self, y: Values, reverse: bool, empty: Any = None) -> Values:
        """What a scan holds at each row's end, or `empty` or else zeros if it met no real step."""
        if self.mask is None and (empty is None or not tf.is_tensor(empty)):
            return _last_slot(y, self.axis, reverse, empty)
        last = _last_slot(y, self.axis, reverse)
        empty = flat_values(with_ragged_rank(empty, getattr(last, "ragged_rank", 0)))
        return keep_where(self.has_steps(), last, empty)

    def has_steps(self) -> Values:
        """Whether each row has a real step."""
        if self.mask is None and isinstance(self.values, tf.RaggedTensor) and self.axis == 1:
            return self.values.row_lengths() > 0
        if may_be_converted():  # tf2onnx cannot pad booleans.
            counts = _last_slot(self.count(reverse=False), self.axis, reverse=False)
            return map_values(lambda count: count > 0, counts)
        return _last_slot(self._has_started(reverse=False), self.axis, reverse=False)

    def flip(self, x: Values) -> Values:
        """`x` with each row's slots reversed. The axis must be 1."""
        return flip_rows(x) if isinstance(x, tf.RaggedTensor) else tf.reverse(x, [1])

    # For work on the real steps alone. A slot counts as real here if any part of it is.

    def slots(self, x: Values) -> tf.Tensor:
        """All slots of `x` as one flat batch."""
        x = with_ragged_rank(x, self.axis)
        flat, axes = flat_values(x), self.axis + 1 - getattr(x, "ragged_rank", 0)
        if axes == 1:
            return flat
        shape = tf.shape(flat)
        count = math.prod(tf.unstack(shape[:axes]))  # `reduce_prod` would run on a GPU.
        slots = tf.reshape(flat, tf.concat([[count], shape[axes:]], 0))
        slots.set_shape([None] + flat.shape[axes:])
        return slots

    def from_slots(self, slots: tf.Tensor) -> Values:
        """Undoes `slots`."""
        flat = flat_values(self.values)
        axes = self.axis + 1 - getattr(self.values, "ragged_rank", 0)
        if axes > 1:
            shape = flat.shape[:axes] + slots.shape[1:]
            slots = tf.reshape(slots, tf.concat([tf.shape(flat)[:axes], tf.shape(slots)[1:]], 0))
            slots.set_shape(shape)
        return with_values(self.values, slots)

    @functools.cached_property
    def is_real(self) -> tf.Tensor | None:
        """For each of `slots`, whether it is real. None if all are."""
        if self.mask is None:
            return None
        slots = self.slots(self.mask)
        return slots if slots.shape.rank == 1 else tf.reduce_any(slots, range(1, slots.shape.rank))

    @functools.cached_property
    def real_slots(self) -> tf.Tensor | None:
        """The numbers of the real ones among `slots`. None if all are."""
        return None if self.is_real is None else tf.where(self.is_real)[:, 0]

    def pack(self, x: Values) -> tf.Tensor:
        """The real steps of `x` as one flat batch."""
        return self.take_real(self.slots(x))

    def real_steps_first(self, x: Values) -> tf.Tensor:
        """Like `pack`, but the absent slots follow, so that XLA knows the size."""
        if self.is_real is None:
            return self.slots(x)
        slots, before = positions(tf.size(self.is_real)), self._steps_before
        places = tf.where(self.is_real, before[:-1], before[-1] + slots - before[:-1])
        return take(self.slots(x), placed(slots, places, tf.size(slots)))

    def pack_for_any_graph(self, x: Values) -> tf.Tensor:
        """`pack`, or under XLA `real_steps_first`."""
        return self.real_steps_first(x) if is_tracing_for_xla() else self.pack(x)

    def take_real(self, slots: Values) -> Values:
        return slots if self.is_real is None else take(slots, self.real_slots)

    def unpack(self, steps: tf.Tensor, absent: Any = None) -> Values:
        """Undoes `pack`, with `absent` or else zeros in the absent slots."""
        if self.is_real is not None:
            steps = take_or_fill(steps, self._steps_before[:-1], self.is_real, absent)
        return self.from_slots(steps)

    def unpack_and_hold(self, steps: tf.Tensor, reverse: bool) -> Values:
        """Like `unpack`, but an absent slot repeats the real step that a scan met last."""
        if self.is_real is not None:
            sources = self._steps_before[:-1] if reverse else self._steps_before[1:] - 1
            whole_slots = RealSteps(self.values, self.from_slots(self.is_real), self.axis)
            steps = take_or_fill(steps, sources, self.slots(whole_slots._has_started(reverse)))
        return self.from_slots(steps)

    def rows(self, x: Values) -> tf.RaggedTensor:
        """The real steps of `x`, row by row. The axis must be 1."""
        return tf.RaggedTensor.from_row_splits(self.pack(x), self.row_splits, validate=False)

    @functools.cached_property
    def row_splits(self) -> tf.Tensor:
        """Where each row along the axis starts among the packed steps."""
        x = self.values
        while isinstance(x, tf.RaggedTensor) and isinstance(x.values, tf.RaggedTensor):
            x = x.values
        if isinstance(x, tf.RaggedTensor) and self.values.ragged_rank == self.axis:
            if self.is_real is None:
                return x.row_splits
            splits = checked_row_splits(x)
        else:
            axes = self.axis + 1 - getattr(self.values, "ragged_rank", 0)
            *outer, length = tf.unstack(tf.shape(flat_values(x))[:axes])
            with on_host():
                splits = positions(math.prod(outer) + 1) * tf.cast(length, tf.int64)
        splits = splits if self.is_real is None else tf.gather(self._steps_before, splits)
        batch = self.values.shape[0] if self.axis == 1 else None
        splits.set_shape([None if batch is None else batch + 1])
        return splits

    @functools.cached_property
    def _steps_before(self) -> tf.Tensor:
        """The real steps before each of `slots`, and then their total."""
        totals = tf.cumsum(tf.cast(self.is_real, tf.int64))
        return tf.concat([tf.zeros([1], tf.int64), totals], 0)  # A GPU cannot pad int64.

    def _has_started(self, reverse: bool, exclusive: bool = False) -> Values:
        return map_values(lambda count: count > 0, self.count(reverse, exclusive))


def _last_slot(y: Values, axis: int, reverse: bool, empty: Any = None) -> Values:
    """The slot of each row that a scan reaches last, or `empty` for a row with none."""
    y = with_ragged_rank(y, axis)
    if isinstance(y, tf.RaggedTensor) and axis > y.ragged_rank:
        return y.with_flat_values(_last_slot(y.flat_values, axis - y.ragged_rank, reverse, empty))
    if isinstance(y, tf.RaggedTensor):
        *outer_splits, splits = y.nested_row_splits
        starts, ends = splits[:-1], splits[1:]
        last = take_or_fill(y.flat_values, starts if reverse else ends - 1, starts < ends, empty)
        return tf.RaggedTensor.from_nested_row_splits(last, outer_splits, validate=False)
    if not y.shape[axis]:  # Zero or unknown.
        missing = tf.maximum(1 - tf.shape(y)[axis], 0)
        paddings = [[0, missing if i == axis else 0] for i in range(y.shape.rank)]
        with on_host():
            filler = tf.cast(empty or 0, y.dtype)
        y, shape = tf.pad(y, paddings, constant_values=filler), y.shape
        y.set_shape(shape[:axis] + [None] + shape[axis + 1 :])
    return y[(*[slice(None)] * axis, 0 if reverse else -1)]
