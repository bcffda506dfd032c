"""LinearRecurrence."""

from typing import Any

import keras
import numpy as np
from keras import ops

from _keras_scan.arguments import as_axis, as_flag
from _keras_scan.dtypes import wide_type
from _keras_scan.scans import check_recurrence_type
from keras_layers._backend import backend
from keras_layers._base.outputs import output_specs, sequence_spec, shapes_of
from keras_layers._base.scanning_layer import Piece, ScanningLayer, single_state, step_shape
from keras_layers._keras.config import serializable
from keras_layers._keras.shapes import covers
from keras_layers._recurrent.recurrence import advance, recur
from keras_layers._sequences.batch import Batch
from keras_layers._sequences.masks import broadcast_mask
from keras_layers._sequences.values import (
    Tensor,
    Values,
    cast,
    dtype_of,
    is_dense,
    is_ragged,
    keep_where,
    widened,
)


@serializable
class LinearRecurrence(ScanningLayer):
    """Computes `h[t] = a[t] * h[t-1] + b[t]` along axis 1.

    A step that is masked in `a` or in `b` passes the state on unchanged. Its output is the state so
    far, or 0 before the first real step.

    >>> a, b = np.full((1, 3), 0.5), np.array([[1.0, 2.0, 3.0]])
    >>> keras_layers.LinearRecurrence()([a, b]).numpy()
    array([[1.  , 2.5 , 4.25]], dtype=float32)

    Args:
        reverse: Whether to run from each row's end. Outputs stay aligned with inputs.
        return_sequences: If False, the layer gives each row's last output. An empty row gives 0.
        return_state: Whether to return the final state too, in float32 at least. An empty row
            keeps its initial state.

    Call arguments:
        inputs: A list `[a, b]`. `b` is ragged or dense, of shape `(batch, time, ...)`. `a`
            broadcasts to it, and may be a plain number. Both may be complex.
        initial_state: In the shape of `b` without the time axis.
        mask, segment_ids: As in `RaggedScan`.

    Returns:
        `h` in the shape of `b`, or `(batch, ...)` without `return_sequences`. With `return_state`,
        a pair `(output, state)`.
    """

    _config_keys = ("reverse", "return_sequences", "return_state")

    def __init__(
        self,
        reverse: bool = False,
        return_sequences: bool = True,
        return_state: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.reverse = as_flag(reverse, "reverse")
        self.return_sequences = as_flag(return_sequences, "return_sequences")
        self.return_state = as_flag(return_state, "return_state")

    def call(
        self,
        inputs: Any,
        initial_state: Any = None,
        mask: Any = None,
        inputs_mask: Any = None,  # Where Keras puts the masks if there is a second tensor.
        segment_ids: Any = None,
    ) -> Any:
        batch = self._batch(inputs, inputs_mask if mask is None else mask, segment_ids)
        b = widened(batch.values) if self.return_state else batch.values
        state = single_state(initial_state)
        h = recur(batch, backend.as_gates(inputs[0], batch.restore(b)), b, state)
        if self.return_sequences:
            output = batch.restore(batch.blank_strays(h, has_zeros_at_start=state is None))
        else:
            output = batch.last(h)
        if not self.return_state:
            return output
        return cast(output, dtype_of(batch.values)), batch.last(h, state)

    def fresh_states(self, inputs: Any, batch_size: int) -> list[Tensor]:
        _, b = _unpack(inputs)
        return [ops.zeros(step_shape(b, batch_size), wide_type(self._cast_type(b.dtype)))]

    def advance(self, inputs: Any, mask: Any, states: list[Tensor], training: Any) -> Piece:
        batch = self._batch(inputs, mask, None)
        b = widened(batch.values)
        return advance(batch, backend.as_gates(inputs[0], batch.restore(b)), b, states[0])

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        masks = [mask for mask in keras.tree.flatten(previous_mask) if covers(mask, 1)]
        if not self.return_sequences or not masks:
            return None
        if isinstance(masks[-1], keras.KerasTensor):
            return sequence_spec(inputs[1], inputs[1].shape[: len(masks[-1].shape)], "bool")
        return _joint_mask(*_unpack(inputs), previous_mask)

    def compute_output_shape(self, inputs_shape: Any) -> Any:
        b = keras.KerasTensor(inputs_shape[1])
        return shapes_of(self.compute_output_spec([b, b]))

    def compute_output_spec(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        _, b = _unpack(inputs)
        return output_specs(self, b, b.shape, self._cast_type(b.dtype))

    def _batch(self, inputs: Any, mask: Any, segment_ids: Any) -> Batch:
        a, b = _unpack(inputs)
        check_recurrence_type(dtype_of(b))
        return Batch(self._cast(b), _joint_mask(a, b, mask), 1, segment_ids, self.reverse)

    def _prepare(self, inputs: Any) -> Any:
        if isinstance(inputs, list | tuple) and inputs and _is_plain_numbers(inputs[0]):
            gates = ops.convert_to_tensor(np.asarray(inputs[0]))  # Keras takes only tensors.
            inputs = [gates, *inputs[1:]]
        return super()._prepare(inputs)


def _is_plain_numbers(value: Any) -> bool:
    return all(isinstance(leaf, int | float | complex) for leaf in keras.tree.flatten(value))


def _unpack(inputs: Any) -> tuple[Any, Any]:
    if not isinstance(inputs, list | tuple) or len(inputs) != 2:
        raise ValueError(f"LinearRecurrence takes a list `[a, b]`. Received: {inputs}")
    as_axis(1, inputs[1].shape)
    return inputs[0], inputs[1]


def _joint_mask(a: Values, b: Values, masks: Any) -> Values | None:
    """The steps of `b` that are real in both. The gates' mask broadcasts as they do."""
    of_a, of_b = masks if isinstance(masks, list | tuple) else (None, masks)
    if is_dense(of_a):
        # Beside ragged `b`, dense gates are those of one step, and have no steps to mask.
        of_a = None if is_ragged(b) else of_a[(None,) * (len(b.shape) - len(a.shape)) + (...,)]
    given = [mask for mask in (of_a, of_b) if covers(mask, 1)]
    if not given:
        return None
    b, rank = backend.with_ragged_rank(b, 1), max(len(mask.shape) for mask in given)
    first, *others = (broadcast_mask(mask, b, rank) for mask in given)
    return keep_where(others[0], first) if others else first
