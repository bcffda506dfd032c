"""RaggedScan."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._cells import cell_scan, protocol
from keras_layers._keras.config import deserialized, serializable
from keras_layers._keras.layer import SequenceLayer, sequence_spec, total_spec
from keras_layers._scans import named_scan
from keras_layers._sequences.declared_shapes import Shape, explaining_unknown_features
from keras_layers._sequences.masks import covers
from keras_layers._sequences.real_steps import RealSteps
from tf_ops._for_layers import Values, as_axis, as_flag, as_integer


@serializable
class RaggedScan(SequenceLayer):
    """Scans each row of a ragged or masked batch, with a named step or any RNN cell.

    >>> x = tf.ragged.constant([[1.0, 3.0, 8.0], [], [2.0]])
    >>> keras_layers.RaggedScan("mean")(x)
    <tf.RaggedTensor [[1.0, 2.0, 4.0], [], [2.0]]>
    >>> keras_layers.RaggedScan("max", return_sequences=False)(x).numpy()
    array([8., 0., 2.], dtype=float32)

    A cell gives what `keras.layers.RNN(cell)` gives on each row alone, and computes no padding.

    Args:
        step: "sum", "prod", "max", "min", "logsumexp", "mean", or a Keras RNN cell.
        axis: The axis to scan. It must be 1 with a cell.
        exclusive: Whether each output leaves out its own step. Not with a cell.
        reverse: Whether to run from each row's end. Outputs stay aligned with inputs.
        return_sequences: If False, gives each row's inclusive total or last output. For an empty
            row that is 1 with "prod", and otherwise 0.
        return_state: Whether to return, after the output, a cell's final states or a named step's
            totals.

    Call arguments:
        sequences: Ragged or dense, `(batch, time, ...)`.
        initial_state: A cell's states, with one entry for each row.
        mask: Which steps are real.
        training: Passed to a cell.
    """

    _config_keys = ("step", "axis", "exclusive", "reverse", "return_sequences", "return_state")

    def __init__(
        self,
        step: Any = "sum",
        *,
        axis: int = 1,
        exclusive: bool = False,
        reverse: bool = False,
        return_sequences: bool = True,
        return_state: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.step = keras.layers.StackedRNNCells(step) if isinstance(step, list | tuple) else step
        self.axis = as_integer(axis, "axis")
        self.exclusive = as_flag(exclusive, "exclusive")
        self.reverse = as_flag(reverse, "reverse")
        self.return_sequences = as_flag(return_sequences, "return_sequences")
        self.return_state = as_flag(return_state, "return_state")
        self.supports_jit = False
        self._has_cell = protocol.is_cell(self.step)
        if not self._has_cell and step not in named_scan.NAMES:
            raise ValueError(
                f"`step` must be one of {named_scan.NAMES} or an RNN cell. Received: step={step!r}"
            )
        if self._has_cell and (self.axis != 1 or self.exclusive):
            raise ValueError(
                "With a cell, `axis` must be 1 and `exclusive` False. "
                f"Received: axis={axis}, exclusive={exclusive}"
            )

    @property
    def reads_rows(self) -> bool:
        return self.axis == 1

    def build(self, sequences_shape: Shape) -> None:
        if as_axis(self.axis, sequences_shape) == 0:
            raise ValueError(
                f"RaggedScan scans within rows, not the batch. Received: axis={self.axis}"
            )
        if self._has_cell and not self.step.built:
            with explaining_unknown_features(sequences_shape):
                self.step.build((None, *sequences_shape[2:]))
            self.step.built = True

    def call(
        self,
        sequences: Any,
        initial_state: Any = None,
        mask: Any = None,
        training: bool | None = None,
        sequences_mask: Any = None,  # Where Keras puts the mask if there is an initial state.
    ) -> Any:
        sequences = self._cast(sequences)
        if self.step == "mean" and not (sequences.dtype.is_floating or sequences.dtype.is_complex):
            sequences = tf.cast(sequences, self.variable_dtype)
        mask = sequences_mask if mask is None else mask
        steps = RealSteps(sequences, mask, as_axis(self.axis, sequences.shape))
        if self._has_cell:
            results = cell_scan.run(
                self.step, steps, initial_state, self.reverse, training, self.return_sequences
            )
            return self._results(*tf.nest.map_structure(self._in_compute_type, results))
        self._refuse_state(initial_state)

        def scan(exclusive: bool) -> Any:
            return named_scan.running(self.step, steps, exclusive, self.reverse)

        if self.return_sequences and not self.return_state:
            return scan(self.exclusive)
        inclusive = scan(False)
        total = named_scan.total(self.step, steps, inclusive, self.reverse)
        if not self.return_sequences:
            return self._results(total, [total])
        return self._results(scan(True) if self.exclusive else inclusive, [total])

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        axis = as_axis(self.axis, inputs.shape)
        mask = previous_mask
        if covers(mask, axis) and not self.return_sequences:
            # Over an inner axis, a row that had no real step is itself absent.
            is_kept = axis > 1 and not isinstance(mask, keras.KerasTensor)
            mask = RealSteps(mask, mask, axis).has_steps() if is_kept else None
        return [mask] if self.return_state else mask  # Keras pairs masks with the first outputs.

    def compute_output_shape(self, sequences_shape: Shape) -> Any:
        spec = self.compute_output_spec(keras.KerasTensor(sequences_shape, self.compute_dtype))
        return keras.tree.map_structure(lambda tensor: tensor.shape, spec)

    def compute_output_spec(
        self, sequences: keras.KerasTensor, initial_state: Any = None, **_: Any
    ) -> Any:
        axis = as_axis(self.axis, sequences.shape)
        if self._has_cell:
            dtype, shape = (
                self.compute_dtype,
                (*sequences.shape[:2], *protocol.output_shape(self.step)),
            )
            states = protocol.state_specs(self.step, shape[0], dtype)
        else:
            self._refuse_state(initial_state)
            dtype, shape = self._cast_type(sequences.dtype), sequences.shape
            dtype = named_scan.result_dtype(self.step, dtype, self.variable_dtype)
            states = [total_spec(sequences, shape, dtype, axis)]
        if self.return_sequences:
            return self._results(sequence_spec(sequences, shape, dtype), states)
        return self._results(total_spec(sequences, shape, dtype, axis), states)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RaggedScan":
        return cls(**deserialized(config, "step"))

    def _results(self, output: Any, states: list[Any]) -> Any:
        return (output, *states) if self.return_state else output

    def _in_compute_type(self, x: Values) -> Values:
        return tf.cast(x, self.compute_dtype) if x.dtype.is_floating else x

    def _refuse_state(self, initial_state: Any) -> None:
        if initial_state is not None:
            raise ValueError(f"`initial_state` is for a cell. Received: step={self.step!r}")
