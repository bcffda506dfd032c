"""Where and which way a scan runs, and the primitives that the gradients are made of."""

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
    """The native kernels, or their twins of stock ops. Arguments have been checked.

    An initial state has one step for each line or row. `a` has the rank of `b`, and broadcasts to
    it. Both have the data's type, or float32 beside 16 bits.
    """

    def scan(
        self,
        combiner: str,
        x: tf.Tensor,
        route: Route,
        exclusive: bool,
        initial: tf.Tensor | None = None,
    ) -> tf.Tensor: ...

    def indexed_scan(
        self, combiner: str, x: tf.Tensor, route: Route, exclusive: bool, initial: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]: ...

    def recurrence(
        self, a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, route: Route
    ) -> tf.Tensor: ...
