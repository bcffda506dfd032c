"""The linear recurrence of Mamba-2 and the delta rule, with one decay for each head.

Step t adds `outer(k[t], u[t])` to the state. So within a chunk, outputs are attention over the
`u`, plus what they read of the state that entered it. For Mamba-2, `u` is `v` (Dao and Gu, 2024).
For the delta rule it depends on the earlier `u`, through a triangular system (Yang et al., 2024).

Nothing is divided by a decay. Decays are multiplied, by adding their logarithms.
"""

import math

import numpy as np

from _keras_scan.arrays import Array, Arrays
from _keras_scan.chunks.form import Form
from _keras_scan.chunks.inverse import inverse_of_identity_plus
from _keras_scan.chunks.layout import Layout
from _keras_scan.chunks.pairs import Pairs, finite_rows
from _keras_scan.chunks.states import Chunks, carry_states
from _keras_scan.heads import Heads
from _keras_scan.segments import Segments


def run(
    form: Form, heads: Heads, segments: Segments, returns_state: bool
) -> tuple[Array, Array | None]:
    """The outputs, and the final states if they are wanted."""
    xp, initial = form.xp, heads.initial_state
    has_states = returns_state or initial is not None
    layout = Layout(xp, segments, xp.shape(heads.v)[0], has_states, form.tuning)
    steps, output_faults = _without_faults(form, _cut(xp, layout, heads))
    head_flags = layout.head_flags(opens_rows=initial is None)
    pairs, scores, chunks = _within_chunks(form, steps, head_flags)
    final, found = carry_states(form, layout, chunks, initial, returns_state)
    y = pairs.mix(scores, found.get("u", chunks.u)) + found["recalled"] + output_faults
    return layout.join(y), final if returns_state else None


def _cut(xp: Arrays, layout: Layout, heads: Heads) -> Heads:
    """Each with the axes `(chunks, groups, heads, steps, width)`."""
    q, k = (layout.cut(xp.expand_dims(x, 2)) for x in (heads.q, heads.k))
    beta = None if heads.beta is None else layout.cut(xp.expand_dims(heads.beta, 3))
    return Heads(q, k, layout.cut(heads.v), layout.cut(heads.log_decay), beta)


def _without_faults(form: Form, steps: Heads) -> tuple[Heads, Array]:
    """Moves what is not finite to `v`, or from `q` to a term of the output.

    Left in the other arguments, it would reach the gradients of earlier steps, even from an output
    that has none.
    """
    xp, dtype = form.xp, form.product_type
    zeros = xp.zeros_like(steps.log_decay)
    (has_q, q), (is_sound, k) = finite_rows(xp, steps.q, dtype), finite_rows(xp, steps.k, dtype)
    is_sound &= xp.is_finite(xp.exp(steps.log_decay))
    if (beta := steps.beta) is not None:
        is_sound &= xp.is_finite(beta)
        beta = xp.where(is_sound, beta, 0)
    v = steps.v + xp.where(is_sound, zeros, math.nan)
    sound = Heads(q, k, v, xp.where(is_sound, steps.log_decay, 0), beta)
    return sound, xp.where(has_q, zeros, math.nan)


def _within_chunks(form: Form, steps: Heads, head_flags: Array) -> tuple[Pairs, Array, Chunks]:
    """All that needs no state: the pairs, their weights in the outputs, and the rest."""
    xp, (q, k, v, logs, beta, *_) = form.xp, steps
    numbers = xp.cumsum(xp.cast(head_flags, v.dtype), 1)  # Of the segments.
    j = xp.arange(xp.shape(numbers)[1])
    i, of_i, of_j = xp.expand_dims(j, 1), xp.expand_dims(numbers, 2), xp.expand_dims(numbers, 1)
    is_together = xp.equal(of_i, of_j)
    masks = is_together & (i >= j), is_together & (i > j), of_i < 1, of_i >= of_i[:, -1:]
    sees, is_earlier, is_first, is_last = (xp.expand_dims(xp.expand_dims(m, 1), 1) for m in masks)
    pairs = Pairs(xp, sees, form.product_type)

    def sums(is_counted: Array, logs: Array, reverse: bool = False) -> Array:
        return xp.cumsum(xp.where(is_counted, logs, 0), 3, reverse=reverse)

    def dots_with_k(x: Array, is_counted: Array) -> Array:
        """Both are finite, so the gradient needs no care."""
        return xp.where(is_counted, xp.matmul(x, k, form.product_type, False, True), 0)

    # A sum for each pair, as the difference of two running sums would cancel.
    between = xp.where(sees, xp.exp(sums(is_earlier, logs)), 0)
    next_logs = xp.concatenate([logs[..., 1:, :], xp.zeros_like(logs[..., :1, :])], 3)
    to_end = xp.where(is_last, xp.exp(sums(is_last, next_logs, reverse=True)), 0)
    largest = math.floor(math.log(np.finfo(v.dtype.name).max))  # So that a state of 0 stays 0.
    root = xp.where(is_first, xp.exp(xp.minimum(sums(is_first, logs) / 2, largest)), 0)
    u, w = v, None
    if beta is not None:
        lower = beta * (dots_with_k(k, is_earlier) * between)
        inverse = inverse_of_identity_plus(xp, lower, form.tuning.chunk)
        u = pairs.solve(lower, inverse, beta * v)
        w = xp.where(is_first, pairs.solve(lower, inverse, beta * root * root * k), 0)
    own = xp.where(is_first, q, 0), xp.where(is_last, k, 0), u
    return (
        pairs,
        dots_with_k(q, sees) * between,
        Chunks(*own, is_first, is_last, root, to_end, w),
    )
