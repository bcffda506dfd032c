"""Registers gradients, and gives each the arguments that its op was applied to."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._dispatch.apply import apply_portable
from tf_ops._tensorflow import private
from tf_ops._tensorflow.library import SPECS, given_operands

Gradients = list[tf.Tensor | None]


class Call(NamedTuple):
    """A native op's arguments, as `apply` takes them, and its results."""

    op: str
    operands: dict[str, tf.Tensor]  # In the op's order, which is also that of their gradients.
    segments: Segments
    attributes: dict[str, Any]
    results: list[tf.Tensor]

    @staticmethod
    def of(op: tf.Operation) -> "Call":
        spec = SPECS[op.type]
        operands = {o["name"]: x for o, x in zip(given_operands(op), op.inputs, strict=True)}
        counts = {operand["count"] for operand in spec["operands"]}
        attributes = {
            attribute["name"]: _like(attribute["default"], op.get_attr(attribute["name"]))
            for attribute in spec["attributes"]
            if attribute["name"] not in counts
        }
        fields = {
            field: given.pop(field)
            for given in (operands, attributes)
            for field in Segments._fields
            if field in given
        }
        return Call(spec["name"], operands, Segments(**fields), attributes, op.outputs)


def _like(default: Any, value: Any) -> Any:
    """TensorFlow may give a string as bytes, and a flag as an integer."""
    return tf.compat.as_str(value) if isinstance(default, str) else type(default)(value)


def gradient_of(*names: str) -> Callable[[Callable[..., Gradients]], None]:
    """Registers a function of a `Call` and dense cotangents. It may omit the last gradients."""

    def register(gradient: Callable[..., Gradients]) -> None:
        def adapted(op: tf.Operation, *cotangents: Any) -> Gradients:
            dense = [
                tf.zeros_like(op.outputs[i])
                if cotangent is None
                else tf.convert_to_tensor(cotangent)
                for i, cotangent in enumerate(cotangents)
            ]
            gradients = gradient(Call.of(op), *dense)
            return gradients + [None] * (len(op.inputs) - len(gradients))

        for name in names:
            tf.RegisterGradient(f"KerasScan>{name}")(adapted)

    return register


def differentiate(
    formula: Callable[..., Any], inputs: Sequence[tf.Tensor], cotangents: Any
) -> Gradients:
    """The gradients for a formula's inputs, from within a gradient function."""
    inputs = [tf.identity(tensor) for tensor in inputs]  # One tensor may be two of the inputs.
    with private.tape_in_gradient(inputs) as tape:
        outputs = formula(*inputs)
    return list(tape.gradient(outputs, inputs, cotangents))


def portable_gradient(op: str, names: Sequence[str], **others: Any) -> Callable[..., Gradients]:
    """As a function of the named operands, and then of the results' cotangents."""

    def forward(*operands: tf.Tensor) -> Any:
        return tf.nest.flatten(
            apply_portable(op, **dict(zip(names, operands, strict=True)), **others)
        )

    return lambda *sources: differentiate(
        forward, sources[: len(names)], list(sources[len(names) :])
    )


def needs_portable_gradient(sources: Sequence[tf.Tensor]) -> bool:
    """In forward mode; and on an eager tape, where `tape.jacobian` can vectorize its steps."""
    is_taped = tf.executing_eagerly() and private.is_taped(sources)
    return bool(private.tangents_of(sources)) or is_taped
