"""LinearRecurrence."""

from typing import Any

import keras

from keras_layers._keras.layer import RaggedAwareLayer, serializable, spec_like
from keras_layers._recurrent.recurrence import (
    final_state,
    masked_recurrence,
    output_shapes,
    single_state,
)
from keras_layers._sequences.masks import keep_where, last_step, mask_covering
from tf_ops._functions.arguments import Values, as_axis, as_flag


@serializable
class LinearRecurrence(RaggedAwareLayer):
    """Computes `h[t] = a[t] * h[t-1] + b[t]` over axis 1.

    >>> a, b = np.full((1, 3), 0.5), np.array([[1.0, 2.0, 3.0]])
    >>> keras_layers.LinearRecurrence()([a, b]).numpy()
    array([[1.  , 2.5 , 4.25]], dtype=float32)

    A masked step passes the state on. Its output is the state so far, or 0 before the first real
    step. A step is masked if it is in `a` or in `b`.

    Args:
        reverse: Whether to run from each row's end. Outputs stay aligned with inputs.
        return_sequences: If False, gives each row's last output, which is 0 for an empty row.
        return_state: Whether to return the final state too. An empty row keeps its initial one.

    Call arguments:
        inputs: `[a, b]`. `b` is ragged or dense, `(batch, time, ...)`, and `a` broadcasts to it.
        initial_state: `b`'s shape without the time axis.
        mask: Which steps are real.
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
        inputs_mask: Any = None,  # Where Keras puts the masks if there is an initial state.
    ) -> Any:
        a, b = _unpack(inputs)
        mask = _joint_mask(inputs_mask if mask is None else mask)
        initial_state = single_state(initial_state)
        h = masked_recurrence(a, b, mask, initial_state, self.reverse)
        output = h if self.return_sequences else last_step(h, 1, self.reverse)
        if not self.return_state:
            return output
        return output, final_state(h, mask, initial_state, self.reverse)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        if not self.return_sequences:
            return None
        masks = [mask for mask in keras.tree.flatten(previous_mask) if mask is not None]
        return (
            masks[-1] if masks and isinstance(masks[-1], keras.KerasTensor) else _joint_mask(masks)
        )

    def compute_output_shape(self, inputs_shape: Any) -> Any:
        return output_shapes(self, tuple(inputs_shape[1]))

    def compute_output_spec(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        _, b = _unpack(inputs)
        return keras.tree.map_shape_structure(
            lambda s: spec_like(b, s), output_shapes(self, b.shape)
        )


def _unpack(inputs: Any) -> tuple[Any, Any]:
    if not isinstance(inputs, list | tuple) or len(inputs) != 2:
        raise ValueError(f"LinearRecurrence takes a list `[a, b]`. Received: {inputs}")
    as_axis(1, inputs[1].shape)
    return inputs[0], inputs[1]


def _joint_mask(masks: Any) -> Values | None:
    joint = None
    for mask in keras.tree.flatten(masks):
        if (mask := mask_covering(mask, 1)) is not None:
            joint = mask if joint is None else keep_where(joint, mask, False)
    return joint
