"""The check of CTC's ops, and their loss from logits beside PyTorch's."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from _jax_ops import apply
from _keras_scan.segments import Segments
from benchmarks.torch_cells import torch
from tests import ctc_reference as reference


def ctc(is_small: bool) -> None:
    """Against float64 loops. One row is too short for its labels."""
    random = np.random.default_rng(8)
    lengths, counts = [9, 0, 2, 12 if is_small else 700], [4, 0, 3, 5 if is_small else 300]
    for classes, size in itertools.product([5] if is_small else [2, 32, 1024], [2, 400]):
        labels, logits = reference.draw(random, lengths, counts, classes, size, forbids=size > 2)
        expected = reference.of_rows(reference.by_recursion, labels, logits, lengths)
        segments = Segments(row_splits=np.cumsum([0, *lengths]))
        for dtype, tolerance in [("float32", 2e-5), ("float64", 1e-9)]:
            run = jax.jit(functools.partial(_results, segments, reference.padded(labels)))
            for actual, wanted in zip(run(jnp.asarray(logits, dtype)), expected, strict=True):
                case = f"{classes} classes, logits up to {size}, {dtype}"
                np.testing.assert_allclose(actual, wanted, tolerance, tolerance, err_msg=case)


def _results(segments: Segments, labels: Any, logits: Any) -> reference.Results:
    loss, pull_back = jax.vjp(lambda x: apply("CtcLoss", segments, logits=x, labels=labels), logits)
    path = apply("CtcAlign", segments, logits=logits, labels=labels)
    return reference.Results(loss, *pull_back(jnp.ones_like(loss)), path)


def training_step(logits: Any, labels: Any) -> list[Any]:
    rows, length, classes = logits.shape
    segments = Segments(row_splits=np.arange(rows + 1) * length)

    def loss(x: Any) -> Any:
        return apply("CtcLoss", segments, logits=x.reshape(-1, classes), labels=labels).sum()

    return list(jax.value_and_grad(loss)(logits))


def torch_step(logits: Any, labels: Any) -> Callable[[], Any]:
    """The same, on logits that have time first already."""
    by_time = logits.transpose(0, 1).contiguous().requires_grad_()
    lengths, counts = ([x.shape[1]] * len(x) for x in (logits, labels))

    def run() -> list[Any]:
        logs = by_time.log_softmax(2)
        loss = torch.nn.functional.ctc_loss(logs, labels, lengths, counts, reduction="sum")
        return [loss, torch.autograd.grad(loss, by_time)[0].transpose(0, 1)]

    return run


def timed(is_small: bool) -> Iterator[tuple[str, list[Any]]]:
    random = np.random.default_rng(0)
    sizes = [(2, 6, 5, 2)] if is_small else [(32, 400, 32, 100), (16, 250, 1024, 40)]
    for rows, length, classes, count in sizes:
        logits = random.standard_normal((rows, length, classes), np.float32)
        operands = [jnp.asarray(logits), jnp.asarray(random.integers(1, classes, (rows, count)))]
        yield f"CTC of {classes} classes, {rows} x {length} steps, with gradients", operands
