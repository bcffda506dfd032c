"""Plain NumPy loops in 64 bits. They share no code with the product, and import no TensorFlow."""

import numpy as np

COMBINERS = ["sum", "prod", "max", "min", "logsumexp"]
IDENTITY = {"sum": 0.0, "prod": 1.0, "max": -np.inf, "min": np.inf, "logsumexp": -np.inf}
JOIN = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "logsumexp": np.logaddexp,
}


def segments(shape, axis, reverse=False, segment_ids=None, row_splits=None):
    """Yields (index of the segment's initial state or None, indices of its steps in scan order)."""
    length = shape[axis]
    for line in np.ndindex(*shape[:axis]):
        splits = [0, length] if row_splits is None else list(row_splits)
        if segment_ids is not None:
            splits = [0, *(np.flatnonzero(np.diff(segment_ids[line])) + 1), length]
        for k in range(len(splits) - 1):
            steps = [(*line, t) for t in range(splits[k], splits[k + 1])]
            is_first = k == (len(splits) - 2 if reverse else 0)
            state = (*line, k) if row_splits is not None else line if is_first else None
            yield state, steps[::-1] if reverse else steps


def wide(x):
    return np.asarray(x, np.complex128 if np.iscomplexobj(x) else np.float64)


def scan(combiner, x, axis=0, exclusive=False, reverse=False, initial=None, **boundaries):
    x = wide(x)
    y = np.empty_like(x)
    for row, steps in segments(x.shape, axis, reverse, **boundaries):
        state = IDENTITY[combiner] if initial is None or row is None else initial[row]
        for step in steps:
            before, state = state, JOIN[combiner](state, x[step])
            y[step] = before if exclusive else state
    return y


def indices(combiner, x, axis=0, exclusive=False, reverse=False, initial=None, **boundaries):
    """Where each running maximum or minimum stands."""
    x, best = wide(x), scan(combiner, x, axis, False, reverse, initial, **boundaries)
    found = np.empty(x.shape, np.int64)
    for _, steps in segments(x.shape, axis, reverse, **boundaries):
        winner = -1
        for step in steps:
            position = step[axis] - (min(steps)[axis] if "row_splits" in boundaries else 0)
            wins = (x[step] == best[step]) | np.isnan(x[step])
            before, winner = winner, np.where(wins, position, winner)
            found[step] = before if exclusive else winner
    return found


def scan_gradient(*arguments, **options):
    return scan_gradients(*arguments, **options)[0]


def scan_gradients(
    combiner, x, dy, axis=0, exclusive=False, reverse=False, initial=None, **boundaries
):
    """For x and any initial state: back-propagates through the loop above, for finite inputs."""
    x = wide(x)
    befores, afters = (
        scan(combiner, x, axis, flag, reverse, initial, **boundaries) for flag in (True, False)
    )
    dx, d_initial = np.empty_like(x), np.zeros(np.shape(initial), x.dtype)
    for row, steps in segments(x.shape, axis, reverse, **boundaries):
        adjoint = 0.0
        for step in reversed(steps):
            adjoint = adjoint + (0 if exclusive else dy[step])
            by_state, by_input = _partials(combiner, befores[step], x[step], afters[step])
            dx[step] = adjoint * by_input
            adjoint = adjoint * by_state + (dy[step] if exclusive else 0)
        if initial is not None and row is not None:
            d_initial[row] = adjoint
    return [dx] if initial is None else [dx, d_initial]


def _partials(combiner, before, x, after):
    if combiner == "sum":
        return 1, 1
    if combiner == "prod":
        return np.conj(x), np.conj(before)
    if combiner == "logsumexp":
        return np.exp(before - after), np.exp(x - after)
    return x != after, x == after


def recurrence(a, b, axis, reverse=False, initial=None, **boundaries):
    b = wide(b)
    a, h = np.broadcast_to(a, b.shape), np.empty_like(b)
    for row, steps in segments(b.shape, axis, reverse, **boundaries):
        state = None if initial is None or row is None else initial[row]
        for step in steps:
            state = h[step] = b[step] if state is None else a[step] * state + b[step]
    return h


def recurrence_gradients(a, b, dh, axis, reverse=False, initial=None, **boundaries):
    """The gradients for a, for b, and for the initial state if there is one."""
    h = recurrence(a, b, axis, reverse, initial, **boundaries)
    shape, a = np.shape(a), np.conj(np.broadcast_to(a, h.shape))
    da, db = np.zeros_like(h), np.zeros_like(h)
    d_initial = None if initial is None else np.zeros(np.shape(initial), h.dtype)
    for row, steps in segments(h.shape, axis, reverse, **boundaries):
        adjoint = 0.0
        for k, step in reversed(list(enumerate(steps))):
            db[step] = adjoint = adjoint + dh[step]
            if k > 0:
                da[step] = adjoint * np.conj(h[steps[k - 1]])
            elif initial is not None and row is not None:
                da[step], d_initial[row] = adjoint * np.conj(initial[row]), adjoint * a[step]
            adjoint = adjoint * a[step]
    sizes = (1,) * (h.ndim - len(shape)) + shape
    da = da.sum(tuple(i for i, size in enumerate(sizes) if size == 1)).reshape(shape)
    return [da, db] if initial is None else [da, db, d_initial]


def directional_derivative(fn, inputs, directions, step=1e-6):
    """By central differences."""
    above, below = (
        fn(*(x + sign * step * v for x, v in zip(inputs, directions, strict=True)))
        for sign in (1, -1)
    )
    if isinstance(above, list):
        return [(up - down) / (2 * step) for up, down in zip(above, below, strict=True)]
    return (above - below) / (2 * step)


def finite_differences(fn, x):
    """The gradient of a real scalar function. For complex x, each part's is that part of it."""
    units = np.eye(x.size).reshape(x.size, *x.shape)
    parts = [1, 1j] if np.iscomplexobj(x) else [1]
    slopes = [sum(p * directional_derivative(fn, [x], [p * unit]) for p in parts) for unit in units]
    return np.reshape(slopes, x.shape)


def cell(kind, projected, kernel, bias, initial, row_splits):
    """The outputs of one of Keras's cells, with tanh. The arguments are the CellScan op's."""

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    y = np.zeros((len(projected), len(kernel)))
    for row in range(len(row_splits) - 1):
        h, c = initial[0, row], initial[-1, row]
        for step in range(row_splits[row], row_splits[row + 1]):
            x, terms = projected[step] + bias[0], np.tensordot(h, kernel, 1) + bias[1:].sum(0)
            gates = sigmoid(x + terms)
            if kind == "simple_rnn":
                h = np.tanh(x[0] + terms[0])
            elif kind == "lstm":
                c = gates[1] * c + gates[0] * np.tanh(x[2] + terms[2])
                h = gates[3] * np.tanh(c)
            else:
                term = gates[1] * terms[2] if kind == "gru" else (gates[1] * h) @ kernel[:, 2]
                h = gates[0] * h + (1 - gates[0]) * np.tanh(x[2] + term)
            y[step] = h
    return y
