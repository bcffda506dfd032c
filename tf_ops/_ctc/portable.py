"""CTC's ops as loops in logs, which keep every step's state.

A row's *states* are its labels, with a blank before each and after the last.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from _keras_scan.ctc import NO_LABEL
from _keras_scan.segments import Segments
from tf_ops._dispatch.apply import register
from tf_ops._loops.any_rows import RowLoop, spread_over_steps
from tf_ops._selection import take
from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.converters import is_finite, may_be_converted, select
from tf_ops._tensorflow.graphs import sizes_of
from tf_ops._tensorflow.logs import log_sum
from tf_ops._tensorflow.ragged import positions


class Lattice:
    def __init__(
        self, logits: tf.Tensor, labels: tf.Tensor, segments: Segments, blank: int
    ) -> None:
        self._segments, self._types = segments, (logits.dtype, labels.dtype)
        # The logs of a long row grow too large for float32. LiteRT has nothing wider.
        self._logits = logits if may_be_converted() else tf.cast(logits, tf.float64)
        self._steps, classes = sizes_of(logits)
        self._class_count, labels = tf.cast(classes, tf.int64), tf.cast(labels, tf.int64)

        self._states = positions(2 * sizes_of(labels)[1] + 1)
        self._last = 2 * tf.reduce_sum(tf.cast(labels >= 0, tf.int64), 1, keepdims=True)
        padded = tf.concat([labels, *[tf.zeros_like(self._last) + NO_LABEL] * 2], 1)
        own, ahead = (tf.gather(padded, self._states // 2 + i, axis=1) for i in (0, 1))
        is_label = tf.equal(self._states % 2, 1) & (own >= 0)
        self._classes = self._spread(tf.where(is_label, own, blank % self._class_count))
        self._may_skip = self._spread(tf.cast(is_label & (own != ahead), self._logits.dtype))

    def loss(self) -> tf.Tensor:
        _, total = self._forwards(tf.nn.log_softmax(self._logits), log_sum)
        return tf.cast(0 - total, self._types[0])

    def align(self) -> tf.Tensor:
        logits = tf.stop_gradient(self._logits)
        shifted = logits - tf.reduce_max(logits, 1, keepdims=True)  # It keeps ties exact.
        faults = 0 * tf.reduce_sum(tf.exp(shifted), 1, keepdims=True)  # A maximum may drop a NaN.
        logs, best = self._forwards(shifted + faults, tf.reduce_max)

        def step(x: tf.Tensor, weights: Tensors, later: Tensors, _: Tensors) -> Tensors:
            (logs, may_skip), (states,) = tf.split(x, 2, 1), weights
            distance = later[0] - states
            leads_there = (distance >= 0) & (distance <= 1 + may_skip)
            logs = select(leads_there, logs, -math.inf)
            is_best = leads_there & tf.equal(logs, tf.reduce_max(logs, 1, keepdims=True))
            return [tf.reduce_max(select(is_best, states, 0), 1, keepdims=True)]

        states, last = (tf.cast(x, logs.dtype) for x in (self._states, self._last))
        inputs = tf.concat([logs, self._may_skip], 1)
        chosen, _ = RowLoop(step, self._segments.reversed()).run(inputs, [states], [last], [])
        path = tf.reduce_sum(tf.where(tf.equal(chosen, states), self._classes, 0), 1)
        has_none = self._spread(tf.cast(~is_finite(best), tf.int64)) > 0
        return tf.cast(select(has_none, NO_LABEL, path), self._types[1])

    def _forwards(
        self, logs: tf.Tensor, join: Callable[[tf.Tensor, int], tf.Tensor]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Each step's paths to each state, and each row's whole paths."""

        def step(x: tf.Tensor, _: Tensors, earlier: Tensors, __: Tensors) -> Tensors:
            (emissions, may_skip), (stay,) = tf.split(x, 2, 1), earlier
            moves = [stay, _moved(stay, 1), _moved(select(may_skip > 0, stay, -math.inf), 2)]
            return [join(tf.stack(moves), 0) + emissions]

        places = positions(self._steps)[:, tf.newaxis] * self._class_count + self._classes
        emissions = tf.reshape(
            take(tf.reshape(logs, [-1]), tf.reshape(places, [-1])), tf.shape(places)
        )
        zeros = tf.zeros_like(self._last + self._states, logs.dtype)
        initial = select(tf.equal(self._states, 0), zeros, -math.inf)
        inputs = tf.concat([emissions, self._may_skip], 1)
        paths, (final,) = RowLoop(step, self._segments).run(inputs, [], [initial], [])
        may_end = (self._states <= self._last) & (self._states >= self._last - 1)
        return paths, join(select(may_end, final, -math.inf), 1)

    def _spread(self, of_rows: tf.Tensor) -> tf.Tensor:
        return spread_over_steps(of_rows, self._segments.row_splits, self._steps)


def _moved(logs: tf.Tensor, states: int) -> tf.Tensor:
    return tf.pad(logs, [[0, 0], [states, 0]], constant_values=-math.inf)[:, :-states]


register("CtcLoss", lambda **given: Lattice(**given).loss(), has_forward_mode=False)
register("CtcAlign", lambda **given: Lattice(**given).align())
