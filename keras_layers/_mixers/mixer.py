"""The base of the layers that mix a sequence's steps through states of their own."""

from typing import Any

import keras
import tensorflow as tf

from _keras_scan.segments import Segments
from keras_layers._base.outputs import reversed_mask, sequence_spec
from keras_layers._base.recurrent_layer import RecurrentLayer
from keras_layers._base.released_states import without_saved_states
from keras_layers._base.scanning_layer import Piece
from keras_layers._keras.private import keeping_logits, unrounded
from keras_layers._keras.shapes import Shape, explaining_unknown_features
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.packed_batch import Rows, checked_ids
from tf_ops._for_layers import (
    Tensors,
    Values,
    gpu_of_new_ops,
    is_native,
    is_tracing_for_xla,
    may_be_converted,
    on_host,
    wide_type,
    widened,
)


class Mixer(RecurrentLayer):
    """Takes care of rows, masks, states and directions. A subclass sees only flat real steps."""

    zero_output_for_mask = True

    def _add_weights(self, features: int) -> None:
        raise NotImplementedError

    def _state_shapes(self, features: int) -> list[tuple[int, ...]]:
        """Without the batch axis."""
        raise NotImplementedError

    def _mix(self, x: tf.Tensor, segments: Segments, states: Tensors) -> tuple[tf.Tensor, Tensors]:
        """The outputs and final states. The states are in float32 at least."""
        raise NotImplementedError

    def build(self, sequences_shape: Shape) -> None:
        with explaining_unknown_features(sequences_shape):
            if len(sequences_shape) != 3 or not sequences_shape[2]:
                raise ValueError(
                    f"{type(self).__name__} needs input of shape (batch, time, features). "
                    "For a single step, pass `x[:, None]`. For steps that are scalars, pass "
                    "`x[..., None]`. "
                    f"Received: shape {sequences_shape}"
                )
        self._features = sequences_shape[2]
        self._add_weights(self._features)
        self._finish_building(sequences_shape)

    def call(
        self,
        sequences: Any,
        initial_state: Any = None,
        mask: Any = None,
        sequences_mask: Any = None,  # Where Keras puts the mask if there is a second tensor.
        segment_ids: Any = None,
    ) -> Any:
        if isinstance(sequences, tf.Tensor) and sequences.shape.rank is None:
            sequences = tf.ensure_shape(sequences, [None, None, self._features])
        self._check_batch_size(sequences)
        steps = RealSteps(self._cast(sequences), sequences_mask if mask is None else mask)
        y, states = self._run(
            steps, self.states if initial_state is None else initial_state, segment_ids
        )
        self._keep_states(states)
        y = keeping_logits(steps.flip, y) if self.go_backwards else y
        return (y, *states) if self.return_state else y

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(without_saved_states(self, store))

    def fresh_states(self, inputs: Any, batch_size: Any) -> Tensors:
        shapes = self._state_shapes(self._features)
        return [tf.zeros([batch_size, *shape], self._state_type) for shape in shapes]

    def advance(self, inputs: Any, mask: Any, states: Tensors, training: Any) -> Piece:
        steps = RealSteps(self._cast(inputs), mask)
        return Piece(steps, *self._run(steps, states, None))

    def returned_states(self, states: Tensors) -> Tensors:
        return states

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        mask = reversed_mask(previous_mask) if self.go_backwards else previous_mask
        return [mask] if self.return_state else mask  # Keras pairs masks with the first outputs.

    def compute_output_spec(self, sequences: keras.KerasTensor, *args: Any, **kwargs: Any) -> Any:
        y = sequence_spec(sequences, sequences.shape, self.compute_dtype)
        if not self.return_state:
            return y
        batch, shapes = sequences.shape[0], self._state_shapes(sequences.shape[2])
        return (y, *(keras.KerasTensor((batch, *shape), self._state_type.name) for shape in shapes))

    @property
    def _state_type(self) -> tf.DType:
        return wide_type(tf.as_dtype(self.compute_dtype))

    def _suits_xla(self) -> bool:
        # Under XLA, the portable form would take one row at a time.
        return super()._suits_xla() and is_native("CausalConv", "MatrixRecurrence")

    def _run(self, steps: RealSteps, initial: Any, segment_ids: Any) -> tuple[Values, Tensors]:
        x = steps.values
        if not x.shape.is_compatible_with([None, None, self._features]):
            raise ValueError(
                f"`{self.name}` takes input of shape (batch, time, {self._features}). "
                f"Received: shape {x.shape}"
            )
        if x.dtype.is_complex:
            raise TypeError(f"`{self.name}` takes real numbers. Received: dtype={x.dtype.name}")
        rows, ids = Rows(steps, None, self.runs_backwards), checked_ids(segment_ids, steps)
        ids = None if ids is None else steps.pack_for_any_graph(ids)
        needs_states = initial is not None or self.return_state or self.stateful
        splits = rows.splits if needs_states else _without_empty_rows(rows.splits, steps)
        segments = Segments(0, self.runs_backwards, splits, ids, is_tracing_for_xla())
        x = tf.ensure_shape(tf.cast(rows.values, self.compute_dtype), [None, self._features])
        states = rows.starting_states(initial, self.fresh_states(None, tf.size(splits) - 1))
        y, states = self._mix(x, segments, states)
        y = keeping_logits(lambda y: rows.unpack(tf.cast(y, self.compute_dtype), holds=False), y)
        return y, list(map(rows.leaving, states)) if needs_states else []

    def _exact(self, weight: keras.Variable) -> tf.Tensor:
        """A weight in the states' type, and not rounded on the way."""
        return tf.cast(unrounded(weight), self._state_type)

    def _project(self, x: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        """A product in the compute type, and then in the states'."""
        operands = (tf.cast(unrounded(operand), self.compute_dtype) for operand in (x, kernel))
        return widened(tf.matmul(*operands))


def _without_empty_rows(splits: tf.Tensor, steps: RealSteps) -> tf.Tensor:
    """Each row costs two states, which may be far larger than a step. A dense row has its slots."""
    if not isinstance(steps.values, tf.RaggedTensor) or is_tracing_for_xla() or may_be_converted():
        return splits
    if gpu_of_new_ops() is not None:  # The host would have to wait for their number.
        return splits
    with on_host():
        ends = tf.boolean_mask(splits[1:], tf.not_equal(splits[1:], splits[:-1]))
        return tf.concat([splits[:1], ends], 0)
