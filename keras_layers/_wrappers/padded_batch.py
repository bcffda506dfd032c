"""PaddedBatch: a batch in the form that stock sequence layers take, and the way back."""

from keras import ops

from keras_layers._backend import backend
from keras_layers._keras.private import set_keras_mask
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.masks import length_mask, pad
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import Tensor, Values, is_ragged, keep_where


class PaddedBatch:
    """Ragged or masked data as a dense tensor, with zeros after each row's real steps.

    Args:
        may_move: If false, masked dense steps stay in their slots, with zeros between them.

    Attributes:
        values: A new tensor, which carries a Keras mask.
        is_real: Which of its slots are real.
    """

    def __init__(self, batch: Batch, may_move: bool) -> None:
        self.batch, x = batch, batch.source
        self._is_whole = is_ragged(x) and batch.mask is None
        self._packed = (
            PackedBatch(batch) if may_move or batch.mask is None or is_ragged(x) else None
        )
        if (packed := self._packed) is None:
            self.values, self.is_real, mask = batch.fill(x), batch.step_mask, batch.mask
        else:
            self.is_real = mask = _end_mask(packed)
            splits = backend.ragged.checked_row_splits(x) if self._is_whole else packed.row_splits
            self.values = pad(packed.values, splits, self.is_real)
            if batch.masks_features:
                mask = pad(packed.pack(batch.mask), splits, self.is_real)
        set_keras_mask(self.values, mask)

    def restore(self, y: Tensor) -> Values:
        """A result with the steps of `values`, in the batch's own slots. Masked ones get zeros."""
        if self._is_whole:
            return backend.keeping_logits(lambda y: backend.ragged.unpad(y, self.batch.source), y)
        if (packed := self._packed) is None:
            return backend.keeping_logits(lambda y: keep_where(self.is_real, y), y)
        real_steps = PackedBatch(Batch(y, self.is_real))
        return backend.keeping_logits(lambda y: packed.unpack(real_steps.pack(y)), y)


def _end_mask(packed: PackedBatch) -> Tensor:
    x, lengths = packed.batch.source, backend.row_lengths(packed.row_splits)
    time = backend.ragged.longest(lengths) if is_ragged(x) else backend.shape(x)[1]
    with backend.on_host():
        # On no steps, a stock LSTM fails, and a convolution's gradient is left uninitialised.
        time = ops.maximum(time, 1)
    known_time = None if is_ragged(x) else x.shape[1] or None
    return backend.hint_shape(length_mask(lengths, time), [x.shape[0], known_time])
