"""Where and which way a scan runs, and the two primitives that the gradients are made of."""

from typing import NamedTuple, Protocol

import tensorflow as tf


class Route(NamedTuple):
    """The scanned axis of a dense tensor, the direction, and at most one source of borders."""

    axis: int
    reverse: bool = False
    row_splits: tf.Tensor | None = None
    segment_ids: tf.Tensor | None = None

    def reversed(self) -> "Route":
        return self._replace(reverse=not self.reverse)


class Form(Protocol):
    """The native kernels, or their twins of stock ops. Arguments have been checked."""

    def scan(self, combiner: str, x: tf.Tensor, route: Route, exclusive: bool) -> tf.Tensor: ...

    def recurrence(
        self, a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, route: Route
    ) -> tf.Tensor: ...
