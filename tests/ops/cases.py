"""Scans of every kind, drawn by Hypothesis, with the product's and the reference's view of each."""

import dataclasses

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

import tf_ops
from tests import reference
from tests.support import flat

KINDS = [*reference.COMBINERS, "recurrence"]
FLOATS = [tf.float32, tf.float64, tf.bfloat16, tf.float16]
TOLERANCE = {tf.float64: 1e-11, tf.float32: 2e-5, tf.float16: 8e-3, tf.bfloat16: 6e-2}
TOLERANCE |= {tf.complex128: TOLERANCE[tf.float64], tf.complex64: TOLERANCE[tf.float32]}


def op_for(combiner):
    return getattr(tf_ops, "cum" + combiner)


@dataclasses.dataclass
class Case:
    kind: str
    dtype: tf.DType
    shape: tuple
    axis: int
    exclusive: bool
    reverse: bool
    boundaries: dict
    has_initial: bool
    seed: int
    gate_shape: tuple | None = None  # If the recurrence's gates broadcast.

    def inputs(self):
        """Wide arrays that the case's type holds exactly: x, or a and b; and any initial state."""
        random = np.random.default_rng(self.seed)
        shape, limit = (self.shape, 1.2) if self.gate_shape is None else (self.gate_shape, 0.6)
        gates = random.uniform(-limit, limit, shape) * (random.random(shape) > 0.1)
        values = [gates if self.kind in ("prod", "recurrence") else random.normal(size=self.shape)]
        if self.kind == "recurrence":
            values.append(random.normal(size=self.shape))
        if self.has_initial:
            rows = [
                len(splits) - 1 for name, splits in self.boundaries.items() if name == "row_splits"
            ]
            values.append(
                random.normal(size=(*self.shape[: self.axis], *rows, *self.shape[self.axis + 1 :]))
            )
        return [self.rounded(value, random) for value in values]

    def noise(self, likes, seed=1):
        random = np.random.default_rng([self.seed, seed])
        return [self.rounded(random.normal(size=np.shape(like)), random) for like in likes]

    def rounded(self, array, random):
        if self.dtype.is_complex:
            array = array * np.exp(1j * random.uniform(-3, 3, np.shape(array)))
        return reference.wide(flat(tf.cast(array, self.dtype)))

    def split(self, inputs):
        """The data, and the initial state or None."""
        count = 1 + (self.kind == "recurrence")
        return list(inputs[:count]), inputs[count] if self.has_initial else None

    def tensors(self, arrays):
        return [tf.cast(array, self.dtype) for array in arrays]

    def boundary_tensors(self):
        return {name: tf.constant(array) for name, array in self.boundaries.items()}

    def apply(self, inputs, boundaries, **options):
        """The product's result, as a dense tensor."""
        axis, ids = self.axis, boundaries.get("segment_ids")
        values, initial = self.split(inputs)
        if "row_splits" in boundaries:
            rows, axis = boundaries["row_splits"], 1
            first = int(self.gate_shape is not None and len(self.gate_shape) < len(self.shape))
            values[first:] = [
                tf.RaggedTensor.from_row_splits(v, rows, validate=False) for v in values[first:]
            ]
        elif self.seed % 2:
            axis -= len(self.shape)
        if self.kind == "recurrence":
            y = tf_ops.linear_recurrence(
                *values, axis, self.reverse, initial_state=initial, segment_ids=ids
            )
        else:
            y = op_for(self.kind)(
                *values,
                axis,
                self.exclusive,
                self.reverse,
                segment_ids=ids,
                initial_state=initial,
                **options,
            )
        return tf.nest.map_structure(lambda part: getattr(part, "values", part), y)

    def expected(self, *inputs):
        if self.kind == "recurrence":
            return reference.recurrence(
                *inputs[:2], self.axis, self.reverse, *inputs[2:], **self.boundaries
            )
        return reference.scan(
            self.kind,
            inputs[0],
            self.axis,
            self.exclusive,
            self.reverse,
            *inputs[1:],
            **self.boundaries,
        )

    def is_smooth(self):
        """Whether a maximum or minimum keeps its winners throughout a central difference."""
        if self.kind not in ("max", "min"):
            return True
        inputs = self.inputs()
        best_so_far = dataclasses.replace(self, exclusive=True).expected(*inputs)
        return np.all(np.abs(best_so_far - inputs[0]) > 2e-5)

    def expected_gradients(self, dy, *inputs):
        if self.kind == "recurrence":
            return reference.recurrence_gradients(
                *inputs[:2], dy, self.axis, self.reverse, *inputs[2:], **self.boundaries
            )
        return reference.scan_gradients(
            self.kind,
            inputs[0],
            dy,
            self.axis,
            self.exclusive,
            self.reverse,
            *inputs[1:],
            **self.boundaries,
        )


def _draw_length(draw, longest):
    """Hypothesis favours small numbers, so most lengths count down from the longest."""
    length = draw(st.integers(0, longest))
    return draw(st.sampled_from([length, longest - length, longest - length]))


def _draw_boundaries(draw, name, shape, seed):
    if name == "segment_ids":
        changes = np.random.default_rng(seed).random(shape) < draw(st.sampled_from([0.05, 0.5]))
        return changes.cumsum(-1) % 3 - 1
    cuts = sorted(draw(st.lists(st.integers(0, shape[-1]), max_size=9)))
    return np.array([0, *cuts, shape[-1]])


@st.composite
def cases(draw, kind, dtypes=FLOATS, max_length=70):
    def pick(*options):
        return draw(st.sampled_from(options))

    if kind in ("sum", "prod", "recurrence"):
        twins = {tf.float32: tf.complex64, tf.float64: tf.complex128}
        dtypes = [*dtypes, *(twins[dtype] for dtype in dtypes if dtype in twins)]

    segmentation = pick(None, "segment_ids", "row_splits")
    outer = () if segmentation == "row_splits" else pick((), (1,), (3,), (2, 2))
    length = _draw_length(draw, max_length)
    shape = (*outer, length, *pick((), (), (2,), (3,), (4,), (8,), (17,), (3, 11)))
    seed = draw(st.integers(0, 999))  # Of the values, and of where the ids change.
    index_type, boundaries = pick(np.int32, np.int64), {}
    if segmentation:
        boundaries[segmentation] = _draw_boundaries(
            draw, segmentation, (*outer, length), seed
        ).astype(index_type)
    recurs = kind == "recurrence"
    exclusive, has_initial = not recurs and pick(False, True), pick(False, True)
    gate_shape = None
    if recurs and pick(False, True):
        gate_shape = tuple(pick(size, 1) for size in shape)[pick(0, 0, 1, len(shape)) :]
        if segmentation == "row_splits" and len(gate_shape) == len(shape):
            gate_shape = (length, *gate_shape[1:])
    return Case(
        kind,
        pick(*dtypes),
        shape,
        len(outer),
        exclusive,
        pick(False, True),
        boundaries,
        has_initial,
        seed,
        gate_shape,
    )


@st.composite
def resized(draw, case, max_length=70):
    """The case with another length, boundaries and values. A graph of the one runs the other."""
    lines, seed = (
        (*case.shape[: case.axis], _draw_length(draw, max_length)),
        draw(st.integers(0, 999)),
    )
    shape, gate_shape = (*lines, *case.shape[case.axis + 1 :]), case.gate_shape
    if gate_shape is not None:
        sizes = zip(gate_shape[::-1], case.shape[::-1], shape[::-1], strict=False)
        gate_shape = tuple(new if gate == old else 1 for gate, old, new in sizes)[::-1]
    boundaries = {
        name: _draw_boundaries(draw, name, lines, seed).astype(old.dtype)
        for name, old in case.boundaries.items()
    }
    return dataclasses.replace(
        case, shape=shape, boundaries=boundaries, seed=seed, gate_shape=gate_shape
    )


def sharing_a_graph(strategy, count):
    """Lists of that many cases, which differ only in what a graph need not know."""
    return strategy.flatmap(lambda case: st.tuples(st.just(case), *[resized(case)] * (count - 1)))


def smooth_cases(kind, max_length):
    """Cases on which finite differences give the true derivative."""
    return cases(kind, [tf.float64], max_length).filter(Case.is_smooth)
