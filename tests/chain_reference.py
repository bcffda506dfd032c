"""A linear chain in float64, in two ways. It imports no TensorFlow, so the GPU check can use it."""

import itertools
from typing import Any, NamedTuple

import numpy as np


class Results(NamedTuple):
    log_partition: Any
    marginals: Any
    gradients: Any  # Of the log partition: for the transitions, the start and the end.
    tags: Any
    best_score: Any


def by_enumeration(scores, transitions, start, end):
    """Of one segment that has steps."""
    length, count = scores.shape
    # Of tied paths, the first has the lowest last tag, and then the lowest before that.
    paths = np.array(list(itertools.product(range(count), repeat=length)))[:, ::-1]
    totals = scores[np.arange(length), paths].sum(1) + start[paths[:, 0]] + end[paths[:, -1]]
    totals += transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    log_partition, chosen = np.logaddexp.reduce(totals), np.eye(count)[paths]
    odds = _exp_over(totals, log_partition)
    marginals = np.einsum("p,ptk->tk", odds, chosen)
    moves = np.einsum("p,pti,ptj->ij", odds, chosen[:, :-1], chosen[:, 1:])
    gradients = moves, marginals[0], marginals[-1]
    return Results(log_partition, marginals, gradients, paths[totals.argmax()], totals.max())


def by_recursion(scores, transitions, start, end):
    """The same, for segments with too many paths."""
    before, best, after = [start + scores[0]], [start + scores[0]], [end]
    for forwards, backwards in zip(scores[1:], scores[:0:-1], strict=True):
        before.append(np.logaddexp.reduce(before[-1][:, None] + transitions, 0) + forwards)
        best.append((best[-1][:, None] + transitions).max(0) + forwards)
        after.append(np.logaddexp.reduce(transitions + backwards + after[-1], 1))
    before, after = np.array(before), np.array(after[::-1])
    log_partition = np.logaddexp.reduce(before[-1] + end)
    marginals = _exp_over(before + after, log_partition)
    pairs = before[:-1, :, None] + transitions + (scores + after)[1:, None]
    tags = [(best[-1] + end).argmax()]
    for logs in best[-2::-1]:
        tags.append((logs + transitions[:, tags[-1]]).argmax())
    gradients = _exp_over(pairs, log_partition).sum(0), marginals[0], marginals[-1]
    return Results(log_partition, marginals, gradients, tags[::-1], (best[-1] + end).max())


def of_rows(method, scores, weights, lengths, ids=None, cotangents=None):
    """On flat steps. The weights' gradients are summed over the rows, with those cotangents."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    changes = np.diff(rows) != 0 if ids is None else (np.diff(rows) != 0) | (np.diff(ids) != 0)
    sums, marginals = np.zeros((2, len(lengths))), np.zeros_like(scores)
    tags, gradients = np.zeros(len(scores), int), list(map(np.zeros_like, weights))
    for steps in filter(len, np.split(np.arange(len(scores)), np.flatnonzero(changes) + 1)):
        found, row = method(scores[steps], *weights), rows[steps[0]]
        sums[:, row] += found.log_partition, found.best_score
        marginals[steps], tags[steps] = found.marginals, found.tags
        for total, share in zip(gradients, found.gradients, strict=True):
            total += share * (1 if cotangents is None else cotangents[row])
    return Results(sums[0], marginals, gradients, tags, sums[1])


def draw(random, steps, tags, size=2, forbids=False):
    """The scores and the weights. They are whole eighths, whose sums and ties are exact."""

    def eighths(*shape):
        values = random.integers(-8 * size, 8 * size + 1, shape) / 8
        return np.where(forbids & (random.random(shape) < 0.2), -np.inf, values)

    return eighths(steps, tags), [eighths(tags, tags), eighths(tags), eighths(tags)]


def _exp_over(logs, log_partition):
    return np.zeros_like(logs) if log_partition == -np.inf else np.exp(logs - log_partition)
