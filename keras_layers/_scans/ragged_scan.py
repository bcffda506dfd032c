"""RaggedScan."""

from typing import Any

import keras
import tensorflow as tf

from keras_layers._cells import cell_scan, protocol
from keras_layers._keras.layer import RaggedAwareLayer, Shape, deserialized, serializable, spec_like
from keras_layers._scans import named_scan
from keras_layers._sequences.masks import map_values, mask_covering
from tf_ops._functions.arguments import as_axis, as_flag, as_integer


@serializable
class RaggedScan(RaggedAwareLayer):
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
        mask: Which steps of dense input are real.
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

    def build(self, sequences_shape: Shape) -> None:
        if as_axis(self.axis, sequences_shape) == 0:
            raise ValueError(
                f"RaggedScan scans within rows, not the batch. Received: axis={self.axis}"
            )
        if self._has_cell and not self.step.built:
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
        axis = as_axis(self.axis, sequences.shape)
        mask = mask_covering(sequences_mask if mask is None else mask, axis)
        if self._has_cell:
            ys, states = cell_scan.run(
                self.step,
                sequences,
                mask,
                initial_state,
                self.reverse,
                training,
                self.return_sequences,
            )
            return self._results(
                *tf.nest.map_structure(lambda x: tf.cast(x, self.compute_dtype), (ys, states))
            )
        self._refuse_state(initial_state)
        if self.step == "mean" and not (sequences.dtype.is_floating or sequences.dtype.is_complex):
            sequences = map_values(lambda values: tf.cast(values, self.variable_dtype), sequences)

        def scan(exclusive: bool) -> Any:
            return named_scan.running(self.step, sequences, mask, axis, exclusive, self.reverse)

        if self.return_sequences and not self.return_state:
            return scan(self.exclusive)
        inclusive = scan(False)
        total = named_scan.total(self.step, inclusive, mask, axis, self.reverse)
        if not self.return_sequences:
            return self._results(total, [total])
        return self._results(scan(True) if self.exclusive else inclusive, [total])

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        axis = as_axis(self.axis, inputs.shape)
        is_consumed = previous_mask is not None and len(previous_mask.shape) > axis
        mask = None if is_consumed and not self.return_sequences else previous_mask
        return [mask] if self.return_state else mask  # Keras pairs masks with the first outputs.

    def compute_output_shape(self, sequences_shape: Shape) -> Any:
        spec = self.compute_output_spec(keras.KerasTensor(sequences_shape, self.compute_dtype))
        return keras.tree.map_structure(lambda tensor: tensor.shape, spec)

    def compute_output_spec(
        self, sequences: keras.KerasTensor, initial_state: Any = None, **_: Any
    ) -> Any:
        axis = as_axis(self.axis, sequences.shape)
        shape, states = sequences.shape, None
        if self._has_cell:
            dtype = self.compute_dtype
            states = protocol.state_specs(self.step, shape[0], dtype)
            shape = (*shape[:2], *protocol.output_shape(self.step))
        else:
            self._refuse_state(initial_state)
            dtype = named_scan.result_dtype(self.step, sequences.dtype, self.variable_dtype)
        total_shape = shape[:axis] + shape[axis + 1 :]
        output = spec_like(sequences, shape if self.return_sequences else total_shape, dtype)
        return self._results(output, states or [spec_like(sequences, total_shape, dtype)])

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RaggedScan":
        return cls(**deserialized(config, "step"))

    def _results(self, output: Any, states: list[Any]) -> Any:
        return (output, *states) if self.return_state else output

    def _refuse_state(self, initial_state: Any) -> None:
        if initial_state is not None:
            raise ValueError(f"`initial_state` is for a cell. Received: step={self.step!r}")
