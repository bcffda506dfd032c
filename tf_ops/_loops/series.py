"""Tensors that a loop reads, writes or adds to one step at a time, in any order."""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_ops._loops import stacks


class Series(NamedTuple):
    """A tensor that has one entry for each step, or one group of entries if it has splits."""

    values: tf.Tensor
    splits: tf.Tensor | None = None

    def read(self, step: tf.Tensor) -> tf.Tensor:
        if self.splits is None:
            return tf.gather(self.values, step)
        return self.values[self.splits[step] : self.splits[step + 1]]


class ListWriter:
    """Collects the parts in a list and joins them at the end, in linear time."""

    def __init__(self, blank: Series) -> None:
        self._blank = blank

    def start(self, steps: tf.Tensor) -> tf.Tensor:
        # One more item, with no entries, gives the shape even if there are no steps.
        items = tf.raw_ops.TensorListReserve(
            element_shape=-1, num_elements=steps + 1, element_dtype=self._blank.values.dtype
        )
        return tf.raw_ops.TensorListSetItem(
            input_handle=items, index=steps, item=self._blank.values[:0]
        )

    def write(self, draft: tf.Tensor, step: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
        entries = tf.expand_dims(part, 0) if self._blank.splits is None else part
        return tf.raw_ops.TensorListSetItem(input_handle=draft, index=step, item=entries)

    def finish(self, draft: tf.Tensor) -> tf.Tensor:
        joined = stacks.concat(draft, self._blank.values)
        joined.set_shape(self._blank.values.shape)
        return joined


class ScatterWriter:
    """Updates the whole tensor at each step, for XLA, whose lists have items of one size."""

    def __init__(self, blank: Series) -> None:
        self._values = blank.values
        # XLA can bound the size of a slice, but not of a range.
        self._positions = blank._replace(values=tf.range(tf.shape(blank.values)[0])[:, tf.newaxis])

    def start(self, steps: tf.Tensor) -> tf.Tensor:
        return self._values

    def write(self, draft: tf.Tensor, step: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
        if self._positions.splits is None:
            return tf.tensor_scatter_nd_update(draft, [[step]], [part])
        return tf.tensor_scatter_nd_update(draft, self._positions.read(step), part)

    def finish(self, draft: tf.Tensor) -> tf.Tensor:
        return draft


class ListSum:
    """Adds up terms. Sparse ones wait in lists, as any update of a tensor in a loop copies it."""

    def __init__(self, zeros: tf.Tensor) -> None:
        self._zeros, self._is_sparse = zeros, False
        self._no_indices = tf.zeros([0], tf.int64)

    def start(self) -> list[tf.Tensor]:
        return [self._zeros, stacks.empty(self._zeros), stacks.empty(self._no_indices)]

    def add(self, draft: list[tf.Tensor], term: Any) -> list[tf.Tensor]:
        total, rows, indices = draft
        if not isinstance(term, tf.IndexedSlices):
            return [total + term, rows, indices]
        self._is_sparse = True
        new_indices = tf.cast(term.indices, tf.int64)
        return [total, stacks.push(rows, term.values), stacks.push(indices, new_indices)]

    def finish(self, draft: list[tf.Tensor]) -> tf.Tensor:
        total, rows, indices = draft
        if not self._is_sparse:
            return total
        rows = stacks.concat(stacks.push(rows, total[:0]), total)
        indices = stacks.concat(indices, self._no_indices)
        return total + tf.math.unsorted_segment_sum(rows, indices, tf.shape(total)[0])


class ScatterSum:
    """Adds up terms in place, as XLA can."""

    def __init__(self, zeros: tf.Tensor) -> None:
        self._zeros = zeros

    def start(self) -> list[tf.Tensor]:
        return [self._zeros]

    def add(self, draft: list[tf.Tensor], term: Any) -> list[tf.Tensor]:
        if isinstance(term, tf.IndexedSlices):
            return [tf.tensor_scatter_nd_add(*draft, term.indices[:, tf.newaxis], term.values)]
        return [draft[0] + term]

    def finish(self, draft: list[tf.Tensor]) -> tf.Tensor:
        return draft[0]
