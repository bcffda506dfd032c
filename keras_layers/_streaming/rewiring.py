"""A model's graph built again on pieces, with a state passed through each layer that scans time."""

import enum
import inspect
from typing import Any, NamedTuple, NoReturn

import keras

from keras_layers._base.scanning_layer import ScanningLayer
from keras_layers._keras.private import get_keras_mask, graph_of, run_graph
from keras_layers._reshaping.to_ragged import ToRagged
from keras_layers._streaming.adapters import CutLike, IsReal, KeepOnly, NeverEmpty, Recast
from keras_layers._streaming.stepper import Stepper
from keras_layers._streaming.stepwise import is_stepwise
from keras_layers._wrappers.with_padding import WithPadding

_POSITIONAL = "depends on a step's position in its row"


class Kind(enum.Enum):
    FIXED = enum.auto()  # The same for every piece of a row.
    STEPS = enum.auto()  # Has time on axis 1, and no step depends on a later one.
    SUMMARY = enum.auto()  # Has no time axis, and depends on all of the row so far.


class Facts(NamedTuple):
    """What is known of a tensor.

    A piece stays dense where `ToRagged` would drop its masked steps. Stock ops lose a Keras mask,
    so `kept` says which steps it would have kept, and `layout` which such layer moved them last.
    """

    kind: Kind = Kind.FIXED
    kept: keras.KerasTensor | None = None
    layout: ToRagged | None = None


class Carrier(NamedTuple):
    stepper: Stepper
    states: list[keras.KerasTensor]
    new_states: list[keras.KerasTensor]


class Rewiring:
    """Follows which tensors have steps, and refuses what cannot be streamed.

    Attributes:
        inputs, outputs: The model's, for a piece, as flat lists.
        has_steps: For each output, whether it has a time axis.
        carriers: One for each use of a layer that scans time, in the order of the model's layers.
        operations: Those of the model and of all that it nests.
    """

    def __init__(self, model: keras.Model) -> None:
        graph = graph_of(model)
        if graph is None:
            raise ValueError(
                "Streaming needs a functional or Sequential model that starts with `keras.Input`, "
                f"to see which layers it runs. Received: `{getattr(model, 'name', model)}`"
            )
        self._facts: dict[int, tuple[Facts, keras.KerasTensor]] = {}  # Kept, so that no id recurs.
        self._place: list[int] = []
        self._carriers: list[tuple[list[int], Carrier]] = []
        self.operations: list[Any] = []
        self.inputs = self._pieces_of(graph.inputs)
        outputs = keras.tree.flatten(self._run(graph, self.inputs))
        self.outputs = list(map(self._output, outputs))
        self.has_steps = [self._facts_of(y).kind is Kind.STEPS for y in outputs]
        self.carriers = [carrier for _, carrier in sorted(self._carriers, key=lambda pair: pair[0])]

    def _pieces_of(self, inputs: list[keras.KerasTensor]) -> list[keras.KerasTensor]:
        """Time has an unknown length, or else that of the first input with the most axes."""
        lengths = [x.shape[1:2] for x in sorted(inputs, key=lambda x: -len(x.shape))]
        time = (None,) if (None,) in lengths or not lengths[0] else lengths[0]
        pieces = []
        for x in inputs:
            has_steps = x.shape[1:2] == time
            shape = (None, *x.shape[2:]) if has_steps else x.shape[1:]
            pieces.append(keras.Input(shape, dtype=x.dtype, name=x.name))
            self._mark(pieces[-1], Facts(Kind.STEPS if has_steps else Kind.FIXED))
        return pieces

    def _output(self, y: keras.KerasTensor) -> keras.KerasTensor:
        kept = self._facts_of(y).kept
        return y if kept is None else KeepOnly()(y, kept)

    def _run(self, graph: keras.Model, inputs: Any, training: bool | None = None) -> Any:
        operations = graph.operations
        self.operations += operations

        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            if training is not None and "training" in inspect.signature(operation.call).parameters:
                kwargs = {"training": training} | kwargs
            self._place.append(operations.index(operation))
            outputs = self._call(operation, args, kwargs)
            self._place.pop()
            return outputs

        return run_graph(graph, inputs, call)

    def _call(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = [x for x in keras.tree.flatten((args, kwargs)) if isinstance(x, keras.KerasTensor)]
        kinds = {self._facts_of(x).kind for x in given}
        if Kind.STEPS not in kinds:
            kind = Kind.SUMMARY if Kind.SUMMARY in kinds else Kind.FIXED
            return self._mark(operation(*args, **kwargs), Facts(kind))
        if kwargs.get("training"):
            _refuse(operation, "is called with `training=True`")
        first = args[0] if args else next(iter(kwargs.values()))
        if (graph := graph_of(operation)) is not None:
            inputs = self._as_inputs_of(operation, graph, first, kwargs.get("mask"))
            return self._run(graph, inputs, kwargs.get("training"))
        if Kind.SUMMARY in kinds:
            _refuse(operation, "combines steps with a result of the whole row")
        if type(operation) is ToRagged:
            return self._kept_dense(operation, first, kwargs.get("mask"))

        steps = [x for x in given if self._facts_of(x).kind is Kind.STEPS]
        facts = self._joint_facts(operation, steps)
        if _is_our_scan(operation):
            if operation.scanned_axis(first) == 1:
                arguments = inspect.signature(operation.call).bind(*args, **kwargs).arguments
                return self._carry_state_through(operation, arguments, facts)
        elif not is_stepwise(operation, args, max(len(x.shape) for x in steps)):
            _refuse(operation, _why_unsafe(operation))
        if isinstance(operation, keras.layers.Conv1D):
            outputs = CutLike()(operation(NeverEmpty()(first)), first)
        else:
            outputs = operation(*args, **kwargs)
        if any(y.shape[1:2] != (None,) for y in keras.tree.flatten(outputs)):
            _refuse(operation, _POSITIONAL)
        return self._mark(outputs, facts)

    def _joint_facts(self, operation: Any, steps: list[keras.KerasTensor]) -> Facts:
        known = list(map(self._facts_of, steps))
        if len({id(facts.layout) for facts in known}) > 1:
            _refuse(operation, "combines steps that `ToRagged` has moved with others")
        return next((facts for facts in known if facts.kept is not None), known[0])

    def _as_inputs_of(self, model: Any, graph: keras.Model, inputs: Any, mask: Any) -> list[Any]:
        """What a nested model makes of its arguments."""
        leaves = keras.tree.flatten(inputs)
        masks = [None] * len(leaves) if mask is None else keras.tree.flatten(mask)
        converted = []
        for x, own, declared in zip(leaves, masks, graph.inputs, strict=True):
            if len(x.shape) != len(declared.shape):
                _refuse(model, f"declares an input of shape {declared.shape}, but gets {x.shape}")
            y = Recast(declared.dtype, keeps_mask=True)(x, mask=own)
            converted.append(self._mark(y, self._facts_of(x)))
        return converted

    def _carry_state_through(
        self, layer: ScanningLayer, arguments: dict[str, Any], facts: Facts
    ) -> Any:
        if layer.runs_backwards:
            _refuse(layer, "runs backwards, so it reads later steps")
        for name in ("initial_state", "segment_ids"):
            if arguments.get(name) is not None:
                _refuse(
                    layer,
                    f"is given `{name}`. Build a second model from the same layers without "
                    "it, and stream that. You can then set or reset the step's states yourself",
                )
        inputs = next(iter(arguments.values()))
        *gates, steps = keras.tree.flatten(inputs)
        shapes = [(1,) * (len(steps.shape) - len(a.shape)) + tuple(a.shape) for a in gates]
        if self._facts_of(steps).kind is not Kind.STEPS or any(
            s[1] not in (None, 1) for s in shapes
        ):
            _refuse(layer, _POSITIONAL)
        mask, training = arguments.get("mask"), arguments.get("training")
        masks = [*keras.tree.flatten(mask), *map(get_keras_mask, keras.tree.flatten(inputs))]
        is_masked = any(mask is not None for mask in masks)
        stepper = Stepper(layer, inputs, is_masked, name=f"{layer.name}_step_{len(self._carriers)}")
        states = [
            keras.Input(state.shape[1:], dtype=state.dtype.name)
            for state in stepper.fresh_states(1)
        ]
        # Even a None would override the `training` that the step is called with.
        options = {} if training is None else {"training": training}
        outputs, new_states = stepper(inputs, states, facts.kept, mask=mask, **options)
        self._carriers.append((self._place.copy(), Carrier(stepper, states, new_states)))
        self._mark(outputs, Facts(Kind.SUMMARY))
        if layer.return_sequences:
            self._mark(keras.tree.flatten(outputs)[0], facts)
        return outputs

    def _kept_dense(self, layer: ToRagged, inputs: Any, mask: Any) -> keras.KerasTensor:
        padded, *like = keras.tree.flatten(inputs)
        rows, mask = (like or [padded])[0], keras.tree.flatten(mask)[-1]
        facts = self._facts_of(rows)
        if facts.kind is not Kind.STEPS:
            _refuse(layer, "takes the lengths of whole rows. Use a mask instead")
        self._joint_facts(layer, [padded, rows])
        kept = IsReal()(rows, mask=mask)
        kept = kept if facts.kept is None else keras.ops.logical_and(kept, facts.kept)
        moves = not like and (mask is not None or get_keras_mask(rows) is not None)
        y = Recast(layer.compute_output_spec(inputs).dtype, keeps_mask=False)(padded)
        return self._mark(y, Facts(Kind.STEPS, kept, layer if moves else facts.layout))

    def _facts_of(self, x: Any) -> Facts:
        return self._facts.get(id(x), (Facts(),))[0]

    def _mark(self, tensors: Any, facts: Facts) -> Any:
        self._facts |= {id(x): (facts, x) for x in keras.tree.flatten(tensors)}
        return tensors


def _is_our_scan(operation: Any) -> bool:
    """A subclass with a `call` of its own may compute anything."""
    return isinstance(operation, ScanningLayer) and operation.call.__module__.startswith(
        "keras_layers."
    )


def _why_unsafe(operation: Any) -> str:
    if isinstance(operation, keras.layers.Bidirectional):
        return "reads later steps"
    if isinstance(operation, keras.layers.RNN):
        return "keeps its states to itself. `RaggedScan` of its cell takes the same weights"
    if isinstance(operation, WithPadding | keras.layers.Conv1D):
        return "reads other steps, and keeps none. `CausalConv1D` is a convolution that streams"
    return (
        "is not known to work on each step alone. If it does, wrap it in `PerStep`. To pool the "
        "steps or take the last, use `RaggedScan` with `return_sequences=False`"
    )


def _refuse(operation: Any, why: str) -> NoReturn:
    raise ValueError(f"Cannot stream `{operation.name}` ({type(operation).__name__}), which {why}.")
