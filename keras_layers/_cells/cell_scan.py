"""Runs a Keras RNN cell over the real steps of a batch."""

from typing import Any

import keras
from keras import ops

from _keras_scan.segments import Segments
from keras_layers._backend import ON_TENSORFLOW, backend
from keras_layers._cells import fused, masked_loop
from keras_layers._cells.protocol import zero_state
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import Tensor, Values, keep_where, widened

if ON_TENSORFLOW:
    from keras_layers._cells import shrinking_loop


def run(
    cell: keras.layers.Layer,
    batch: Batch,
    initial_state: Any,
    training: bool | None,
    return_sequences: bool,
    zero_output_for_mask: bool,
) -> tuple[Values, list[Any]]:
    """The outputs, aligned with the steps, or each row's last; and the final states.

    With ids, a row's initial state enters the first segment that is scanned. The others start
    afresh, and the row's results are those of the last.
    """
    options = training, return_sequences, zero_output_for_mask
    if not (ON_TENSORFLOW or fused.is_fused(cell)):
        return masked_loop.run(cell, batch, initial_state, *options)
    y, state = batch.by_rows(
        lambda part, state: _run_packed(cell, part, state, *options), initial_state, layer=cell
    )
    return y, state


def _run_packed(
    cell: keras.layers.Layer,
    batch: Batch,
    initial_state: Any,
    training: bool | None,
    return_sequences: bool,
    zero_output_for_mask: bool,
) -> tuple[Values, list[Any]]:
    packed, is_fused = PackedBatch(batch), fused.is_fused(cell)
    x, (segments, first, last) = packed.values, _a_row_for_each_segment(packed.segments)
    splits = segments.row_splits

    def entering(fresh: Tensor, given: Tensor) -> Tensor:
        return given if first is None else ops.scatter_update(fresh, first[:, None], given)

    def leaving(y: Tensor) -> Values:
        return batch.unflatten_rows(y if last is None else backend.take(y, last))

    state = zero_state(cell, backend.shape(splits)[0] - 1)
    state = keras.tree.map_structure(widened, state) if is_fused else state
    if initial_state is not None:
        state = keras.tree.map_structure(entering, state, packed.pack_states(initial_state, state))
    if is_fused:
        y, state = fused.run(cell, x, segments, state, training, return_sequences)
    else:
        batch_size = backend.row_count(batch.source)
        y, state = shrinking_loop.run(
            cell, x, segments, state, training, return_sequences, batch_size
        )
    state = keras.tree.map_structure(leaving, state)
    if not return_sequences:
        return leaving(keep_where(splits[:-1] < splits[1:], y)), state
    return packed.unpack(y) if zero_output_for_mask else packed.unpack_and_hold(y), state


def _a_row_for_each_segment(given: Segments) -> tuple[Segments, Tensor | None, Tensor | None]:
    """Cells take no ids. Also gives, for each old row, the new ones scanned first and last.

    A row with no steps stays one. Where their number must be static, empty rows follow.
    """
    if (ids := given.segment_ids) is None:
        return given, None, None
    splits, (steps,) = ops.cast(given.row_splits, backend.INDEX), backend.shape(ids)
    rows, row = backend.shape(splits)[0] - 1, backend.count_up_to(splits[1:], steps)
    is_real = backend.arange(steps) < splits[-1]
    is_head = ops.not_equal(ids[1:], ids[:-1]) & ops.equal(row[1:], row[:-1]) & is_real[1:]
    # The boundaries before each step, and then in all. The first step is none.
    zero = ops.zeros((1,), backend.INDEX)
    boundaries = ops.concatenate([zero, zero, ops.cumsum(ops.cast(is_head, backend.INDEX), 0)])
    starts = backend.arange(rows + 1) + backend.gather(boundaries, splits)
    count = rows + steps if given.padded else starts[-1]
    new_row = ops.where(is_real, row + boundaries[1 : steps + 1], ops.cast(count, backend.INDEX))
    new_splits = ops.concatenate([zero, backend.count_up_to(new_row, count)])
    first, last = (starts[:-1], starts[1:] - 1)[:: -1 if given.reverse else 1]
    return given._replace(row_splits=new_splits, segment_ids=None, width=None), first, last
