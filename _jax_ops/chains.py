"""A chain's marginals in stock ops. Only their gradient is used, as that has no kernel."""

from typing import Any

import jax
import jax.numpy as jnp

from _keras_scan.segments import Segments


def marginals(segments: Segments, scores: Any, transitions: Any, start: Any, end: Any) -> Any:
    steps, splits, ids = jnp.arange(len(scores)), segments.row_splits, segments.segment_ids
    opens = jnp.isin(steps, splits, method="binary_search")
    opens |= False if ids is None else ids != jnp.roll(ids, 1)
    before = _arrivals(scores, transitions, start, opens, reverse=False)
    after = _arrivals(scores, transitions.T, end, jnp.roll(opens, -1), reverse=True)
    logs = before + scores + after
    is_possible = (steps < splits[-1])[:, None] & ~jnp.isneginf(logs)
    return jax.nn.softmax(logs, where=is_possible)


def _arrivals(scores: Any, transitions: Any, start: Any, opens: Any, reverse: bool) -> Any:
    """Each tag's paths up to its step, without that step's score, and less a shift."""

    @jax.checkpoint  # Or every move of every step would be kept.
    def step(earlier: Any, given: tuple[Any, Any]) -> tuple[Any, Any]:
        own, is_first = given
        moves = jnp.where(is_first, 0, earlier)[:, None] + transitions
        arrivals = jnp.where(is_first, start, _log_sum(moves))
        logs = arrivals + own
        return logs - jax.lax.stop_gradient(jnp.nan_to_num(logs.max(), neginf=0)), arrivals

    return jax.lax.scan(step, jnp.zeros_like(start), (scores, opens), reverse=reverse)[1]


def _log_sum(logs: Any) -> Any:
    """Over the first axis. No gradient is NaN where all are -inf."""
    is_none = jnp.isneginf(logs).all(0)
    return jnp.where(is_none, -jnp.inf, jax.nn.logsumexp(jnp.where(is_none, 0, logs), 0))
