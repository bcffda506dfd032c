"""A model's graph built again on pieces, with a state passed through each layer that scans time."""

import enum
import inspect
from typing import Any, NamedTuple, NoReturn

import keras

from keras_layers._keras.private import graph_of, run_graph
from keras_layers._keras.scanning_layer import ScanningLayer
from keras_layers._reshaping.to_ragged import ToRagged
from keras_layers._streaming.stepper import Stepper
from keras_layers._streaming.stepwise import is_stepwise

_POSITIONAL = "depends on a step's position in its row"


class Kind(enum.Enum):
    FIXED = enum.auto()  # The same for every piece of a row.
    STEPS = enum.auto()  # Has time on axis 1, and no step depends on a later one.
    SUMMARY = enum.auto()  # Has no time axis, and depends on all of the row so far.


class Carrier(NamedTuple):
    stepper: Stepper
    states: list[keras.KerasTensor]
    new_states: list[keras.KerasTensor]


class Rewiring:
    """Follows which tensors have steps, and refuses what cannot be streamed.

    Attributes:
        inputs, outputs: The model's, for a piece. The inputs are a flat list.
        carriers: One for each use of a layer that scans time, in the order of the model's layers.
    """

    def __init__(self, model: keras.Model) -> None:
        graph = graph_of(model)
        if graph is None:
            raise ValueError(
                "Streaming needs a functional or Sequential model that starts with `keras.Input`, "
                f"to see which layers it runs. Received: `{getattr(model, 'name', model)}`"
            )
        self._kinds: dict[int, tuple[Kind, keras.KerasTensor]] = {}  # Kept, so that no id recurs.
        self._place: list[int] = []
        self._carriers: list[tuple[list[int], Carrier]] = []
        self.inputs = self._pieces_of(graph.inputs)
        self.outputs = self._run(graph, self.inputs)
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
            self._mark(pieces[-1], Kind.STEPS if has_steps else Kind.FIXED)
        return pieces

    def _run(self, graph: keras.Model, inputs: Any) -> Any:
        operations = graph.operations

        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            self._place.append(operations.index(operation))
            outputs = self._call(operation, args, kwargs)
            self._place.pop()
            return outputs

        return run_graph(graph, inputs, call)

    def _call(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensors = [
            x for x in keras.tree.flatten((args, kwargs)) if isinstance(x, keras.KerasTensor)
        ]
        kinds = set(map(self._kind_of, tensors))
        if Kind.STEPS not in kinds:
            kind = Kind.SUMMARY if Kind.SUMMARY in kinds else Kind.FIXED
            return self._mark(operation(*args, **kwargs), kind)
        if (graph := graph_of(operation)) is not None:
            return self._run(graph, args[0] if args else kwargs["inputs"])
        if Kind.SUMMARY in kinds:
            _refuse(operation, "combines steps with a result of the whole row")
        if isinstance(operation, ScanningLayer):
            given = inspect.signature(operation.call).bind(*args, **kwargs).arguments
            if operation.scanned_axis(next(iter(given.values()))) == 1:
                return self._carry_state_through(operation, given)
        elif isinstance(operation, ToRagged):
            return self._piece_for(operation, args[0])
        elif not is_stepwise(operation, args, self._rank_of_steps(tensors)):
            _refuse(operation, _why_unsafe(operation))
        outputs = operation(*args, **kwargs)
        if any(y.shape[1:2] != (None,) for y in keras.tree.flatten(outputs)):
            _refuse(operation, _POSITIONAL)
        return self._mark(outputs, Kind.STEPS)

    def _carry_state_through(self, layer: ScanningLayer, arguments: dict[str, Any]) -> Any:
        if layer.runs_backwards:
            _refuse(layer, "runs backwards, so it reads later steps")
        for name in ("initial_state", "segment_ids"):
            if arguments.get(name) is not None:
                _refuse(layer, f"is given `{name}`. Set the step's states yourself instead")
        inputs = next(iter(arguments.values()))
        *gates, steps = keras.tree.flatten(inputs)
        shapes = [(1,) * (len(steps.shape) - len(a.shape)) + tuple(a.shape) for a in gates]
        if self._kind_of(steps) is not Kind.STEPS or any(s[1] not in (None, 1) for s in shapes):
            _refuse(layer, _POSITIONAL)
        number = len(self._carriers)
        stepper = Stepper(layer, inputs, f"{layer.name}_step_{number}")
        states = [
            keras.Input(state.shape[1:], dtype=state.dtype.name)
            for state in stepper.fresh_states(1)
        ]
        outputs, new_states = stepper(inputs, states, mask=arguments.get("mask"))
        self._carriers.append((self._place.copy(), Carrier(stepper, states, new_states)))
        self._mark(outputs, Kind.SUMMARY)
        if layer.return_sequences:
            self._mark(keras.tree.flatten(outputs)[0], Kind.STEPS)
        return outputs

    def _piece_for(self, layer: ToRagged, inputs: Any) -> Any:
        """A piece stays dense, and keeps its mask."""
        if isinstance(inputs, list | tuple) and self._kind_of(inputs[1]) is not Kind.STEPS:
            _refuse(layer, "takes the lengths of whole rows. Use a mask instead")
        return keras.tree.flatten(inputs)[0]

    def _rank_of_steps(self, tensors: list[Any]) -> int:
        return max(len(x.shape) for x in tensors if self._kind_of(x) is Kind.STEPS)

    def _kind_of(self, x: Any) -> Kind:
        return self._kinds.get(id(x), (Kind.FIXED,))[0]

    def _mark(self, tensors: Any, kind: Kind) -> Any:
        self._kinds |= {id(x): (kind, x) for x in keras.tree.flatten(tensors)}
        return tensors


def _why_unsafe(operation: Any) -> str:
    if isinstance(operation, keras.layers.Bidirectional):
        return "reads later steps"
    if isinstance(operation, keras.layers.RNN):
        return "keeps its states to itself. `RaggedScan` of its cell takes the same weights"
    return "is not known to work on each step alone. If it does, wrap it in `PerStep`"


def _refuse(operation: Any, why: str) -> NoReturn:
    raise ValueError(f"Cannot stream `{operation.name}` ({type(operation).__name__}), which {why}.")
