"""A chain's ops as loops in logs. No gradient is NaN for a move or a tag that is forbidden."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._dispatch.apply import apply, register
from tf_ops._loops.any_rows import RowLoop
from tf_ops._loops.head_flags import head_flags
from tf_ops._selection import take
from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.converters import select
from tf_ops._tensorflow.graphs import sizes_of
from tf_ops._tensorflow.ragged import positions, row_ids


class Chain(NamedTuple):
    """The ops' arguments."""

    scores: tf.Tensor
    transitions: tf.Tensor
    start: tf.Tensor
    end: tf.Tensor
    segments: Segments

    def reversed(self) -> "Chain":
        moves = tf.transpose(self.transitions)
        return Chain(self.scores, moves, self.end, self.start, self.segments.reversed())

    def log_partition(self) -> tuple[tf.Tensor]:
        logs = self._arrivals(_log_sum) + self.scores
        at_end = _log_sum(logs + self.end, 1)
        return (self._of_rows(select(self.reversed()._opens(), at_end, _shift(logs, 1)[:, 0])),)

    def marginals(self) -> tf.Tensor:
        logs = self._arrivals(_log_sum) + self.scores + self.reversed()._arrivals(_log_sum)
        odds = tf.exp(logs - _shift(logs, 1))
        return odds / _one_for_zero(tf.reduce_sum(odds, 1, keepdims=True))

    def viterbi(self) -> tuple[tf.Tensor, tf.Tensor]:
        fixed = Chain._make([*map(tf.stop_gradient, self[:4]), self.segments])
        logs = fixed._arrivals(tf.reduce_max) + fixed.scores
        backwards, count = fixed.reversed(), sizes_of(logs)[1]

        def step(x: tf.Tensor, weights: Tensors, states: Tensors, _: Tensors) -> Tensors:
            moves = tf.gather(weights[0], tf.cast(states[0][:, 0], tf.int32))
            best = tf.argmax(x[:, 1:] + select(x[:, :1] > 0, weights[1], moves), 1, tf.int32)
            return [tf.cast(tf.clip_by_value(best, 0, count - 1), x.dtype)[:, tf.newaxis]]

        tags = tf.cast(backwards._loop(step, logs, [1])[:, 0], tf.int64)
        logs -= _shift(logs, 1)
        faults = tf.reduce_sum(
            _filled(tf.equal(logs, logs), 0, logs), 1
        )  # A maximum may drop them.
        return tags, self._of_rows(self._scores_of(tags) + faults)

    def score_of(self, tags: tf.Tensor) -> tf.Tensor:
        """Of each row's path."""
        return self._of_rows(self._scores_of(tags))

    def _scores_of(self, tags: tf.Tensor) -> tf.Tensor:
        """What each step adds to its path."""
        count, here = tf.cast(sizes_of(self.scores)[1], tf.int64), positions(tf.size(tags))
        last = tf.size(tags, tf.int64) - 1
        before = tf.minimum(here + 1, last) if self.segments.reverse else tf.maximum(here - 1, 0)
        is_own = tf.equal(tags[:, tf.newaxis], positions(count))
        move = take(tf.reshape(self.transitions, [-1]), tf.gather(tags, before) * count + tags)
        return (
            tf.reduce_sum(select(is_own, self.scores, 0), 1)
            + select(self._opens(), take(self.start, tags), move)
            + select(self.reversed()._opens(), take(self.end, tags), 0)
        )

    def _arrivals(self, join: Callable[[tf.Tensor, int], tf.Tensor]) -> tf.Tensor:
        """Each tag's paths up to its step, without that step's score and the earlier shifts."""

        def step(x: tf.Tensor, weights: Tensors, states: Tensors, _: Tensors) -> Tensors:
            opens = x[:, :1] > 0
            earlier = _filled(opens, 0, states[1])  # So that no NaN crosses in the gradient either.
            arrivals = select(opens, weights[1], join(earlier[:, :, tf.newaxis] + weights[0], 1))
            logs = arrivals + x[:, 1:]
            return [arrivals, logs - _shift(logs, 1)]

        return self._loop(step, self.scores, [sizes_of(self.scores)[1]] * 2)

    def _loop(self, step: Callable[..., Tensors], x: tf.Tensor, widths: list[int]) -> tf.Tensor:
        """A step gets `x` after a column that says whether it opens its segment."""
        inputs = tf.concat([tf.cast(self._opens(), x.dtype)[:, tf.newaxis], x], 1)
        rows = tf.size(self.segments.row_splits) - 1
        initial = [tf.zeros([rows, width], x.dtype) for width in widths]
        weights = [self.transitions, self.start]
        return RowLoop(step, self.segments).run(inputs, weights, initial, [])[0]

    def _opens(self) -> tf.Tensor:
        """For each step, whether it is the first of its segment."""
        splits, steps = tf.cast(self.segments.row_splits, tf.int64), tf.shape(self.scores)[0]
        firsts = tf.concat([splits[1:] - 1, [-1]], 0) if self.segments.reverse else splits
        opens_row = tf.equal(tf.gather(firsts, row_ids(splits, steps)), positions(steps))
        return opens_row | head_flags(self.segments, steps)

    def _of_rows(self, terms: tf.Tensor) -> tf.Tensor:
        """The sum of each row's terms. A scan keeps its digits, and its bits on a GPU."""
        splits, steps = tf.cast(self.segments.row_splits, tf.int64), tf.shape(terms)[0]
        by_row = Segments(segment_ids=row_ids(splits, steps))
        sums = apply("Scan", x=terms, segments=by_row, combiner="sum", exclusive=False)
        return take(tf.pad(sums, [[1, 0]]), tf.where(splits[1:] > splits[:-1], splits[1:], 0))


def _filled(condition: tf.Tensor, fill: float, x: tf.Tensor) -> tf.Tensor:
    return select(condition, tf.constant(fill, x.dtype), x)


def _shift(logs: tf.Tensor, axis: int) -> tf.Tensor:
    """Their greatest, or 0 if all are -inf. No result depends on it."""
    greatest = tf.stop_gradient(tf.reduce_max(logs, axis, keepdims=True))
    return _filled(tf.equal(greatest, -math.inf), 0, greatest)


def _one_for_zero(x: tf.Tensor) -> tf.Tensor:
    return _filled(tf.equal(x, 0), 1, x)


def _log_sum(logs: tf.Tensor, axis: int) -> tf.Tensor:
    shift = _shift(logs, axis)
    total = tf.reduce_sum(tf.exp(logs - shift), axis)
    log = tf.squeeze(shift, axis) + tf.math.log(_one_for_zero(total))
    return _filled(tf.equal(total, 0), -math.inf, log)


for _op, _form in {
    "ChainPartition": Chain.log_partition,
    "ChainMarginals": Chain.marginals,
    "Viterbi": Chain.viterbi,
}.items():
    register(_op, lambda form=_form, **given: form(Chain(**given)), has_forward_mode=False)
