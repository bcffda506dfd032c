"""The linear recurrence of Mamba-2 and the delta rule, with one decay for each head.

Step t adds `outer(k[t], u[t])` to the state. So within a chunk, outputs are attention over the
`u`, plus what they read of the state that entered it. For Mamba-2, `u` is `v` (Dao and Gu, 2024).
For the delta rule it depends on the earlier `u`, through a triangular system (Yang et al., 2024).

Decays are only ever multiplied, by adding their logarithms. Whatever belongs to another segment is
selected away, from both factors of a product and from its result, so that the same holds for the
gradient.
"""

from collections.abc import Callable
from typing import NamedTuple

from _keras_scan.chunks.arrays import Array, Arrays, Named
from _keras_scan.chunks.inverse import inverse_of_identity_plus
from _keras_scan.chunks.layout import Layout, Tuning, moved
from _keras_scan.chunks.pairs import Pairs
from _keras_scan.heads import Heads
from _keras_scan.segments import Segments


class Form(NamedTuple):
    """How to run the chunks.

    Attributes:
        product_type: What the factors of matrix products are rounded to, if anything.
        recurrence: Our kernel, as in `Scans`. With it, Mamba-2 needs no loop.
    """

    xp: Arrays
    product_type: str | None = None
    recurrence: Callable[..., Array] | None = None


_FOR_A_CPU = {"linear": Tuning(64, 8), "delta": Tuning(32, 4)}
_FOR_A_GPU = {"linear": Tuning(64, None), "delta": Tuning(64, 1)}


class _Chunks(NamedTuple):
    """All that meets the state. Each array has the axes `(chunks, groups, heads, steps, width)`."""

    q: Array  # 0 after the first segment.
    k: Array  # 0 before the last segment.
    u: Array  # As it would be if the state that enters were 0.
    is_first: Array  # Whether a step is in the segment that the state enters.
    is_last: Array
    from_start: Array  # The decay of that state until each step.
    to_end: Array  # The decay from each step until the chunk's end.
    w: Array = None  # For the delta rule, `u` is less by `w @ state`.
    opens_row: Array = None
    initial_state: Array = None  # Of the row that it opens.

    @property
    def is_whole(self) -> Array:
        """Whether the state that enters reaches the end."""
        return self.is_first[..., -1:, :]

    @property
    def decay(self) -> Array:
        return self.from_start[..., -1:, :]


def run(
    form: Form, operands: Heads, segments: Segments, returns_state: bool
) -> tuple[Array, Array | None]:
    """The outputs, and the final states if they are wanted."""
    xp, initial = form.xp, operands.initial_state
    form = form._replace(product_type=form.product_type or operands.v.dtype.name)
    tunings = _FOR_A_CPU if form.recurrence is None else _FOR_A_GPU
    tuning = tunings["linear" if operands.beta is None else "delta"]
    has_states = returns_state or initial is not None
    layout = Layout(xp, segments, xp.shape(operands.v)[0], has_states, tuning)
    pairs, scores, chunks = _within_chunks(form, layout, operands, segments, tuning)

    if layout.lanes_are_rows:
        final, found = _in_rounds(form, layout, chunks, initial, keeps_states=False)
        final = final[: xp.shape(segments.row_splits)[0] - 1]
    else:
        final, found = _with_rows_in_turn(form, layout, chunks, initial, returns_state, tuning)
    y = pairs.mix(scores, found.get("u", chunks.u)) + found["recalled"]
    return layout.join(y), final if returns_state else None


def _with_rows_in_turn(
    form: Form,
    layout: Layout,
    chunks: _Chunks,
    initial: Array,
    returns_state: bool,
    tuning: Tuning,
) -> tuple[Array, Named]:
    """A row's initial state enters its first chunk, and its final one leaves its last."""
    xp = form.xp
    if initial is not None:
        starts = layout.first_chunks()
        opens_row = xp.reshape(starts.has_source, [-1, 1, 1, 1, 1])
        chunks = chunks._replace(opens_row=opens_row, initial_state=moved(xp, initial, starts))
    if tuning.lane is None:
        found = _all_at_once(form, chunks, returns_state)
    else:
        _, found = _in_rounds(form, layout, chunks, None, returns_state)
    if not returns_state:
        return None, found
    ends = layout.last_chunks().inverse()
    final = moved(xp, found["state"], ends)
    if initial is not None:
        final = xp.where(xp.reshape(ends.has_source, [-1, 1, 1, 1, 1]), final, initial)
    return final, found


def _within_chunks(
    form: Form, layout: Layout, operands: Heads, segments: Segments, tuning: Tuning
) -> tuple[Pairs, Array, _Chunks]:
    """All that needs no state: the pairs, their weights in the outputs, and the rest."""
    xp, initial = form.xp, operands.initial_state
    q, k = (layout.cut(xp.expand_dims(x, 2)) for x in (operands.q, operands.k))
    v, logs = layout.cut(operands.v), layout.cut(operands.log_decay)

    numbers = xp.cumsum(xp.cast(layout.heads(initial is None), v.dtype), 1)  # Of the segments.
    is_together = xp.equal(xp.expand_dims(numbers, 2), xp.expand_dims(numbers, 1))
    numbers = xp.expand_dims(numbers, 2)
    i, j = xp.expand_dims(xp.arange(layout.size), 1), xp.arange(layout.size)
    masks = is_together & (i >= j), is_together & (i > j), numbers < 1, numbers >= numbers[:, -1:]
    sees, is_earlier, is_first, is_last = (xp.expand_dims(xp.expand_dims(m, 1), 1) for m in masks)
    pairs = Pairs(xp, sees, form.product_type)

    def decays(where: Array, logs: Array, reverse: bool = False) -> Array:
        return xp.exp(xp.cumsum(xp.where(where, logs, 0), 3, reverse=reverse))

    # A sum for each pair, as the difference of two running sums would cancel.
    between = xp.where(sees, decays(is_earlier, logs), 0)
    next_logs = xp.concatenate([logs[..., 1:, :], xp.zeros_like(logs[..., :1, :])], 3)
    chunks = _Chunks(
        q=xp.where(is_first, q, 0),
        k=xp.where(is_last, k, 0),
        u=v,
        is_first=is_first,
        is_last=is_last,
        from_start=xp.where(is_first, decays(is_first, logs), 0),
        to_end=xp.where(is_last, decays(is_last, next_logs, reverse=True), 0),
    )
    if operands.beta is not None:
        beta = layout.cut(xp.expand_dims(operands.beta, 3))
        lower = beta * (pairs._replace(sees=is_earlier).dots(k, k) * between)
        inverse = inverse_of_identity_plus(xp, lower, tuning.chunk)
        w = pairs.solve(lower, inverse, beta * chunks.from_start * k)
        chunks = chunks._replace(
            u=pairs.solve(lower, inverse, beta * v), w=xp.where(is_first, w, 0)
        )
    return pairs, pairs.dots(q, k) * between, chunks


def _entering(xp: Arrays, chunks: _Chunks, state: Array) -> Array:
    if chunks.initial_state is None:
        return state
    return xp.where(chunks.opens_row, chunks.initial_state, state)


def _read(form: Form, chunks: _Chunks, keys: Array, state: Array) -> Array:
    product = form.xp.matmul(keys, state, form.product_type, False, False)
    return form.xp.where(chunks.is_first, product, 0)


def _written(form: Form, chunks: _Chunks, u: Array) -> Array:
    decayed = form.xp.where(chunks.is_last, chunks.to_end * u, 0)
    return form.xp.matmul(chunks.k, decayed, form.product_type, True, False)


def _kept(xp: Arrays, chunks: _Chunks, state: Array) -> Array:
    return xp.where(chunks.is_whole, chunks.decay * state, 0)


def _in_rounds(
    form: Form, layout: Layout, chunks: _Chunks, initial: Array, keeps_states: bool
) -> tuple[Array, Named]:
    """What the outputs recall of the states, `u` if those change it, and each chunk's last state."""
    xp, of_steps = form.xp, form.xp.shape(chunks.u)
    of_state = [*of_steps[1:3], xp.shape(chunks.k)[-1], of_steps[-1]]
    shapes = {"recalled": of_steps} | ({} if chunks.w is None else {"u": of_steps})
    shapes |= {"state": [of_steps[0], *of_state]} if keeps_states else {}

    def step(state: Array, part: Named) -> tuple[Array, Named]:
        chunks = _Chunks(**part)
        state = _entering(xp, chunks, state)
        recalled = chunks.from_start * _read(form, chunks, chunks.q, state)
        u = chunks.u if chunks.w is None else chunks.u - _read(form, chunks, chunks.w, state)
        state = _kept(xp, chunks, state) + _written(form, chunks, u)
        found = {"recalled": recalled, "u": u, "state": state}
        return state, {name: found[name] for name in shapes}

    inputs = {name: x for name, x in chunks._asdict().items() if x is not None}
    if initial is None:
        initial = xp.zeros([layout.lanes, *of_state], chunks.u.dtype)
    return xp.scan(step, xp.at_least_one(initial, 0, 0), inputs, shapes)


def _all_at_once(form: Form, chunks: _Chunks, keeps_states: bool) -> Named:
    """The same for Mamba-2 in one lane, where each element of the state is a linear recurrence."""
    xp = form.xp

    def of_previous(x: Array) -> Array:
        return xp.concatenate([xp.zeros_like(x[:1]), x[:-1]], 0)

    written, restarts = _written(form, chunks, chunks.u), of_previous(~chunks.is_whole)
    if chunks.opens_row is not None:
        restarts |= chunks.opens_row
    ids = xp.cumsum(xp.cast(xp.reshape(restarts, [-1]), "int32"), 0)
    inputs = _entering(xp, chunks, of_previous(written))
    states = form.recurrence(of_previous(chunks.decay), inputs, None, Segments(segment_ids=ids))
    found = {"recalled": chunks.from_start * _read(form, chunks, chunks.q, states)}
    return found | ({"state": _kept(xp, chunks, states) + written} if keeps_states else {})
