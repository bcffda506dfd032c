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
    borders: dict
    has_initial: bool
    seed: int

    def inputs(self):
        """Float64 arrays that the case's type holds exactly: x, or a, b and any initial state."""
        random = np.random.default_rng(self.seed)
        gates = random.uniform(-1.2, 1.2, self.shape) * (random.random(self.shape) > 0.1)
        values = [gates if self.kind in ("prod", "recurrence") else random.normal(size=self.shape)]
        if self.kind == "recurrence":
            values.append(random.normal(size=self.shape))
        if self.has_initial:
            rows = [
                len(splits) - 1 for name, splits in self.borders.items() if name == "row_splits"
            ]
            values.append(
                random.normal(size=(*self.shape[: self.axis], *rows, *self.shape[self.axis + 1 :]))
            )
        return [self.rounded(value) for value in values]

    def noise(self, likes, seed=1):
        random = np.random.default_rng([self.seed, seed])
        return [self.rounded(random.normal(size=np.shape(like))) for like in likes]

    def rounded(self, array):
        return flat(tf.cast(array, self.dtype)).astype(np.float64)

    def tensors(self, arrays):
        return [tf.cast(array, self.dtype) for array in arrays]

    def border_tensors(self):
        return {name: tf.constant(array) for name, array in self.borders.items()}

    def apply(self, inputs, borders):
        """The product's result, as a dense tensor."""
        axis, ids = self.axis, borders.get("segment_ids")
        values, initial = inputs[:2], inputs[2] if self.has_initial else None
        if "row_splits" in borders:
            rows = borders["row_splits"]
            values, axis = (
                [tf.RaggedTensor.from_row_splits(v, rows, validate=False) for v in values],
                1,
            )
        elif self.seed % 2:
            axis -= len(self.shape)
        if self.kind == "recurrence":
            y = tf_ops.linear_recurrence(
                *values, axis, self.reverse, initial_state=initial, segment_ids=ids
            )
        else:
            y = op_for(self.kind)(*values, axis, self.exclusive, self.reverse, segment_ids=ids)
        return y.values if "row_splits" in borders else y

    def expected(self, *inputs):
        if self.kind == "recurrence":
            return reference.recurrence(
                *inputs[:2], self.axis, self.reverse, *inputs[2:], **self.borders
            )
        return reference.scan(
            self.kind, *inputs, self.axis, self.exclusive, self.reverse, **self.borders
        )

    def expected_gradients(self, dy, *inputs):
        if self.kind == "recurrence":
            return reference.recurrence_gradients(
                *inputs[:2], dy, self.axis, self.reverse, *inputs[2:], **self.borders
            )
        return [
            reference.scan_gradient(
                self.kind, *inputs, dy, self.axis, self.exclusive, self.reverse, **self.borders
            )
        ]


@st.composite
def cases(draw, kind, dtypes=FLOATS, max_length=70):
    def pick(*options):
        return draw(st.sampled_from(options))

    segmentation = pick(None, "segment_ids", "row_splits")
    outer = () if segmentation == "row_splits" else pick((), (1,), (3,), (2, 2))
    # Hypothesis favours small numbers, so most lengths count down from the longest.
    length = draw(st.integers(0, max_length))
    length = pick(length, max_length - length, max_length - length)
    shape = (*outer, length, *pick((), (), (2,), (3,), (4,), (8,), (17,), (3, 11)))
    seed = draw(st.integers(0, 999))  # Of the values, and of where the ids change.
    index_type, borders = pick(np.int32, np.int64), {}
    if segmentation == "segment_ids":
        changes = np.random.default_rng(seed).random((*outer, length)) < pick(0.05, 0.5)
        borders[segmentation] = (changes.cumsum(-1) % 3 - 1).astype(index_type)
    elif segmentation == "row_splits":
        cuts = sorted(draw(st.lists(st.integers(0, length), max_size=9)))
        borders[segmentation] = np.array([0, *cuts, length], index_type)
    recurs = kind == "recurrence"
    exclusive, has_initial = not recurs and pick(False, True), recurs and pick(False, True)
    return Case(
        kind,
        pick(*dtypes),
        shape,
        len(outer),
        exclusive,
        pick(False, True),
        borders,
        has_initial,
        seed,
    )
