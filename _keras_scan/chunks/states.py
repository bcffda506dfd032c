"""Passes the state from chunk to chunk.

Whatever belongs to another segment is selected away, from both factors of a product and from its
result. So nothing crosses a boundary in the gradient either.
"""

from typing import NamedTuple

from _keras_scan.arrays import Array, Arrays, Named
from _keras_scan.chunks.form import Form
from _keras_scan.chunks.layout import Layout, moved
from _keras_scan.segments import Segments


class Chunks(NamedTuple):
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


def carry_states(
    form: Form, layout: Layout, chunks: Chunks, initial: Array, returns_state: bool
) -> tuple[Array, Named]:
    """The rows' final states, what the outputs have "recalled", and "u" if the states change it."""
    xp = form.xp
    if layout.lanes_are_rows:
        final, found = _in_rounds(form, layout, chunks, initial, keeps_states=False)
        return final[: layout.row_count], found

    if initial is not None:
        starts = layout.first_chunks()
        opens_row = xp.reshape(starts.has_source, [-1, 1, 1, 1, 1])
        chunks = chunks._replace(opens_row=opens_row, initial_state=moved(xp, initial, starts))
    if form.tuning.lane is None:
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


def _entering(xp: Arrays, chunks: Chunks, state: Array) -> Array:
    if chunks.initial_state is None:
        return state
    return xp.where(chunks.opens_row, chunks.initial_state, state)


def _read(form: Form, chunks: Chunks, keys: Array, state: Array) -> Array:
    product = form.xp.matmul(keys, state, form.product_type, False, False)
    return form.xp.where(chunks.is_first, product, 0)


def _written(form: Form, chunks: Chunks, u: Array) -> Array:
    decayed = form.xp.where(chunks.is_last, chunks.to_end * u, 0)
    return form.xp.matmul(chunks.k, decayed, form.product_type, True, False)


def _kept(xp: Arrays, chunks: Chunks, state: Array) -> Array:
    return xp.where(chunks.is_whole, chunks.decay * state, 0)


def _in_rounds(
    form: Form, layout: Layout, chunks: Chunks, initial: Array, keeps_states: bool
) -> tuple[Array, Named]:
    """Gives each lane's last state. If states are kept, those after each chunk are among the rest."""
    xp, of_steps = form.xp, form.xp.shape(chunks.u)
    of_state = [*of_steps[1:3], xp.shape(chunks.k)[-1], of_steps[-1]]
    shapes = {"recalled": of_steps} | ({} if chunks.w is None else {"u": of_steps})
    shapes |= {"state": [of_steps[0], *of_state]} if keeps_states else {}

    def step(state: Array, part: Named) -> tuple[Array, Named]:
        chunks = Chunks(**part)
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


def _all_at_once(form: Form, chunks: Chunks, keeps_states: bool) -> Named:
    """For Mamba-2 in one lane, where each element of the state is a linear recurrence."""
    xp = form.xp

    def of_previous(x: Array) -> Array:
        return xp.concatenate([xp.zeros_like(x[:1]), x[:-1]], 0)

    written, restarts = _written(form, chunks, chunks.u), of_previous(~chunks.is_whole)
    if chunks.opens_row is not None:
        restarts |= chunks.opens_row
    ids = xp.cumsum(xp.cast(xp.reshape(restarts, [-1]), xp.INDEX), 0)
    inputs = _entering(xp, chunks, of_previous(written))
    states = form.recurrence(of_previous(chunks.decay), inputs, None, Segments(segment_ids=ids))
    found = {"recalled": chunks.from_start * _read(form, chunks, chunks.q, states)}
    return found | ({"state": _kept(xp, chunks, states) + written} if keeps_states else {})
