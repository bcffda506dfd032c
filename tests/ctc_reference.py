"""CTC in float64, in two ways. It imports no TensorFlow, so the GPU check can use it."""

import itertools
from typing import Any, NamedTuple

import numpy as np


class Results(NamedTuple):
    loss: Any
    gradient: Any
    path: Any


def spelling(path, blank):
    return [label for label, _ in itertools.groupby(path) if label != blank]


def by_enumeration(labels, logits, blank):
    """Of one row."""
    steps, classes = logits.shape
    paths = itertools.product(range(classes), repeat=steps)
    paths = [path for path in paths if spelling(path, blank) == list(labels)]
    paths = np.array(paths, int).reshape(len(paths), steps)
    totals = logits[np.arange(steps), paths].sum(1)
    if (total := np.logaddexp.reduce(totals, initial=-np.inf)) == -np.inf:
        return _impossible(logits)
    shares = np.einsum("p,ptk->tk", np.exp(totals - total), np.eye(classes)[paths])
    best = max(paths[totals == totals.max()], key=lambda path: _progress(path, blank)[::-1])
    return _results(logits, total, shares, best)


def by_recursion(labels, logits, blank):
    """The same, for rows with too many paths."""
    states = np.array([*itertools.chain(*((blank, label) for label in labels)), blank])
    emissions = logits[:, states]
    before, total = _paths_to(states, emissions, np.logaddexp)
    if total == -np.inf:
        return _impossible(logits)
    after = _paths_to(states[::-1], emissions[::-1, ::-1], np.logaddexp)[0][::-1, ::-1]
    shares = np.zeros_like(logits)
    np.add.at(shares.T, states, np.exp(before + emissions + after - total).T)

    path = [len(states) - 1]
    for logs in (_paths_to(states, emissions, np.maximum)[0] + emissions)[::-1]:
        own = path[-1]
        sources = range(own, max(own - 2 - (states[own] != states[own - 2 * (own > 1)]), -1), -1)
        path.append(max(sources, key=logs.__getitem__))
    return _results(logits, total, shares, states[path[:0:-1]])


def of_rows(method, labels, logits, lengths, blank=0):
    """On flat steps."""
    rows = zip(labels, np.split(logits, np.cumsum(lengths, dtype=int)), strict=False)
    found = [method(*row, blank % logits.shape[1]) for row in rows]
    gradient = np.concatenate([logits[:0], *(row.gradient for row in found)])
    path = np.array([label for row in found for label in row.path], int)
    return Results(np.array([row.loss for row in found]), gradient, path)


def draw(random, lengths, counts, classes, size=2, forbids=False, blank=0):
    """Labels, and flat logits. Those are whole eighths, whose sums and ties are exact."""
    logits = random.integers(-8 * size, 8 * size + 1, (sum(lengths), classes)) / 8
    is_forbidden = (
        forbids & (random.random(logits.shape) < 0.15) & (logits < logits.max(1)[:, None])
    )
    others = np.delete(np.arange(classes), blank)
    labels = [random.choice(others, count).tolist() for count in counts]
    return labels, np.where(is_forbidden, -np.inf, logits)


def padded(labels, extra=0):
    width = max(map(len, labels), default=0) + extra
    rows = [[*row, *[-1] * (width - len(row))] for row in labels]
    return np.array(rows, int).reshape(len(labels), width)


def _paths_to(states, emissions, join):
    """Those that arrive at each step and state, without its emission, and the whole ones."""
    may_skip, none = np.r_[False, False, states[2:] != states[:-2]][: len(states)], [-np.inf] * 2
    logs, arrivals = np.where(np.arange(len(states)) == 0, 0, -np.inf), []
    for emission in [*emissions, 0]:
        behind = np.concatenate([none, logs])
        arrivals.append(join(join(logs, behind[1:-1]), np.where(may_skip, behind[:-2], -np.inf)))
        logs = arrivals[-1] + emission
    return np.reshape(arrivals[:-1], emissions.shape), logs[-1]


def _progress(path, blank):
    """At each step, twice the labels that have begun, less 1 while one lasts."""
    return [2 * len(spelling(path[: t + 1], blank)) - (c != blank) for t, c in enumerate(path)]


def _results(logits, total, shares, path):
    normalizers = np.logaddexp.reduce(logits, 1, keepdims=True)
    return Results(normalizers.sum() - total, np.exp(logits - normalizers) - shares, path)


def _impossible(logits):
    return Results(np.inf, np.zeros_like(logits), np.full(len(logits), -1))
