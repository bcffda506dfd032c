"""The primitives that the gradients are made of."""

from typing import Protocol

import tensorflow as tf

from _keras_scan.segments import Segments


class Form(Protocol):
    """The native kernels, or their twins of stock ops. Arguments have been checked.

    An initial state has one step for each line or row. `a` has the rank of `b`, and broadcasts to
    it. Both have the data's type, or float32 beside 16 bits.
    """

    def scan(
        self,
        combiner: str,
        x: tf.Tensor,
        segments: Segments,
        exclusive: bool,
        initial: tf.Tensor | None = None,
    ) -> tf.Tensor: ...

    def indexed_scan(
        self,
        combiner: str,
        x: tf.Tensor,
        segments: Segments,
        exclusive: bool,
        initial: tf.Tensor | None,
    ) -> tuple[tf.Tensor, tf.Tensor]: ...

    def recurrence(
        self, a: tf.Tensor, b: tf.Tensor, initial: tf.Tensor | None, segments: Segments
    ) -> tf.Tensor: ...
