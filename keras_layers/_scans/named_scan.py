"""The named scans over real steps, for the cumulative layers and RaggedScan."""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from _keras_scan.combiners import COMBINERS
from keras_layers._base.scanning_layer import Piece
from keras_layers._sequences.batch import RealSteps
from keras_layers._sequences.segments import Segments
from keras_layers._sequences.values import (
    flat_values,
    keep_where,
    map_values,
    negligible_beside,
    with_trailing_axes,
    with_values,
)
from tf_ops._for_layers import (
    Values,
    is_quantized,
    may_be_converted,
    require,
    scan,
    unquantized,
    wide_type,
)

NAMES = (*COMBINERS, "mean")
_HAS_AN_INFINITY = "A scan that starts from an infinity cannot be quantized."


def result_dtype(name: str, dtype: Any, float_dtype: str) -> str:
    """Integers stay as they are, except in a mean. Raises TypeError for what cannot be scanned."""
    result = tf.as_dtype(
        COMBINERS["sum" if name == "mean" else name].result_type(tf.as_dtype(dtype).name)
    )
    return float_dtype if name == "mean" and result.is_integer else str(result.name)


def fresh_states(name: str, shape: tuple[int, ...], dtype: Any) -> list[tf.Tensor]:
    """The identity; for a mean, a sum and a count of 0."""
    dtype = wide_type(tf.as_dtype(dtype))
    if name == "mean":
        return [tf.zeros(shape, dtype), tf.zeros(shape, dtype.real_dtype)]
    return [tf.fill(shape, tf.constant(COMBINERS[name].identity_in(dtype.name)))]


def total_of(name: str, states: list[tf.Tensor]) -> tf.Tensor:
    """The total that states stand for. Finite even if they have met no step."""
    if name == "mean":
        return _mean(*states)
    combiner, (state,) = COMBINERS[name], states
    if math.isfinite(combiner.identity):
        return state
    if state.dtype.is_integer:
        return keep_where(tf.not_equal(state, combiner.identity_in(state.dtype.name)), state)
    # LiteRT's converter would make a constant infinity finite.
    is_identity = state < state.dtype.min if combiner.identity < 0 else state > state.dtype.max
    return keep_where(~is_identity, state)


def advance(name: str, steps: RealSteps, states: list[tf.Tensor], exclusive: bool) -> Piece:
    named = NamedScan(name, Segments(steps, None, reverse=False), states, is_unrounded=True)
    return Piece(steps, named.running(exclusive), named.final_states())


class NamedScan:
    """One scan of the real steps, from any `states` like those of `fresh_states`.

    With `is_unrounded`, 16-bit steps give float32 results, so that states can be passed on.
    """

    def __init__(
        self,
        name: str,
        segments: Segments,
        states: list[Any] | None = None,
        is_unrounded: bool = False,
    ) -> None:
        self._name, self._segments, self._states = name, segments, states
        self._combiner = COMBINERS["sum" if name == "mean" else name]
        x = segments.steps.values
        dtype = tf.as_dtype(self._combiner.result_type(x.dtype.name))
        self._dtype = wide_type(dtype) if is_unrounded else dtype
        # A 16-bit sum can overflow where the mean does not.
        dtype = wide_type(dtype) if name == "mean" else self._dtype
        self._terms = x if x.dtype == dtype else map_values(lambda v: tf.cast(v, dtype), x)
        self._scan = functools.cache(functools.partial(self._scan_terms, self._terms))

    def running(self, exclusive: bool) -> Values:
        """An absent step holds the value so far, or 0 before the first."""
        starts_at_zero = self._combiner.identity == 0 and self._states is None
        return self._segments.blank_strays(self._values(exclusive), starts_at_zero)

    def total(self) -> Values:
        """Each row's total, which is finite even if the row has met nothing."""
        if self._states is not None:
            return map_values(lambda state: total_of(self._name, [state]), self.state())
        identity = self._combiner.identity
        return self._last(self._values(False), identity if identity == 1 else None)

    def state(self) -> Values:
        """Like `total`, but a row that has met nothing gives the identity, to go on from."""
        if self._states is not None:
            return tf.cast(self.final_states()[0], self._dtype)
        if self._name == "mean":
            return self.total()
        y = self._unless_quantized(self._values(False))
        return self._last(y, self._combiner.identity_in(self._dtype.name))

    def final_states(self) -> list[Values]:
        assert self._states is not None
        running = [self._scan(False), *([self._counts(False)] if self._name == "mean" else [])]
        return list(map(self._last, running, self._states))

    def _scan_terms(self, terms: Values, exclusive: bool) -> Values:
        segments, steps = self._segments, self._segments.steps
        hides_identity = steps.mask is not None and may_be_converted()
        shows_start = exclusive or self._states is not None
        terms = self._unless_quantized(terms) if shows_start else terms

        def run(terms: Values) -> Values:
            identity = self._combiner.identity_in(terms.dtype.name)
            if hides_identity and self._name == "logsumexp" and not shows_start:
                identity = negligible_beside(flat_values(steps.fill(terms)))  # Or LiteRT aborts.
            return scan(
                self._combiner.name,
                steps.fill(terms, identity),
                steps.axis,
                exclusive,
                segments.reverse,
                segment_ids=segments.ids,
                initial_state=None if self._states is None else self._states[0],
            )

        if not hides_identity:
            return run(terms)
        # The identity in the absent steps need not fit a quantized range, so none of it gets out.
        has_started = map_values(lambda count: count > 0, segments.count())
        return _in_floats(lambda terms: keep_where(has_started, run(terms)), terms)

    def _unless_quantized(self, x: Values) -> Values:
        if (
            not may_be_converted()
            or math.isfinite(self._combiner.identity)
            or x.dtype != tf.float32
        ):
            return x
        return map_values(lambda v: require(v, ~is_quantized(v), _HAS_AN_INFINITY, "int8"), x)

    def _values(self, exclusive: bool) -> Values:
        if self._name != "mean":
            return self._scan(exclusive)

        def divide(terms: Values) -> Values:
            is_copied = may_be_converted()
            sums = self._scan_terms(terms, exclusive) if is_copied else self._scan(exclusive)
            means = _mean(flat_values(sums), flat_values(self._counts(exclusive)))
            means.set_shape(flat_values(terms).shape)
            return with_values(terms, tf.cast(means, self._dtype))

        return _in_floats(divide, self._terms)

    def _counts(self, exclusive: bool) -> Values:
        segments, terms = self._segments, flat_values(self._terms)
        if self._states is None:
            counts = flat_values(segments.count(exclusive))
            return with_values(
                self._terms, with_trailing_axes(counts, terms.shape.rank - counts.shape.rank)
            )
        ones = with_values(self._terms, tf.ones(tf.shape(terms), terms.dtype.real_dtype))
        return scan(
            "sum",
            segments.steps.fill(ones),
            segments.steps.axis,
            exclusive,
            segments.reverse,
            segment_ids=segments.ids,
            initial_state=self._states[1],
        )

    def _last(self, y: Values, empty: Any) -> Values:
        return self._segments.steps.last(y, self._segments.reverse, empty)


def _in_floats(run: Callable[[Values], Values], terms: Values) -> Values:
    """`unquantized`, for a result with the rows of `terms`."""
    values = unquantized(lambda x: flat_values(run(with_values(terms, x))), flat_values(terms))
    return with_values(terms, values)


def _mean(sums: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    return sums / tf.cast(tf.maximum(counts, 1), sums.dtype)
