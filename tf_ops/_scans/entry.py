"""An initial state, as a change to the first step that it meets."""

import tensorflow as tf

from _keras_scan.scans import Scans
from _keras_scan.segments import Segments
from tf_ops._scans.steps import Steps
from tf_ops._tensorflow.converters import select

ACROSS_PAIRS = Segments(0)


class Entry:
    """Joins each state to its first step, by a scan of the two. Tensors are in the steps' view.

    Attributes:
        pairs: The states, stacked on their first steps.
        joined: The scan of those.
        x: The input whose scan without a state is the same.
    """

    def __init__(
        self, form: Scans, combiner: str, steps: Steps, x: tf.Tensor, initial: tf.Tensor
    ) -> None:
        self._steps = steps
        firsts = steps.collect(x)
        self.pairs = tf.stack([tf.reshape(initial, tf.shape(firsts)), firsts])
        self.joined = form.scan(combiner, self.pairs, ACROSS_PAIRS, False)
        self.x = self.put_first(self.joined[1], x)

    def put_first(self, firsts: tf.Tensor, tensor: tf.Tensor) -> tf.Tensor:
        """`tensor`, with these at the steps that take a state."""
        return select(self._steps.takes_state(), self._steps.spread(firsts), tensor)
