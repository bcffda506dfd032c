"""The real steps of padded targets and predictions, on JAX, where data cannot decide a size."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

from keras_layers._backend import backend
from keras_layers._keras.private import (
    get_keras_mask,
    is_building,
    output_before_train_step,
    outputs_in_own_train_step,
)
from keras_layers._keras.shapes import covers
from keras_layers._objectives.steps import (
    SAME_ROWS,
    WEIGHTS_FIT,
    Steps,
    check_ranks,
    is_per_row,
    with_a_last_axis,
)
from keras_layers._sequences.masks import broadcast_mask
from keras_layers._sequences.packed_batch import PackedBatch
from keras_layers._sequences.values import Tensor, with_a_real_step_in_masked


def over_real_steps(
    objective: Any, run: Callable[[Steps], Any], may_pad: Callable[[Steps], bool], *given: Any
) -> Any:
    """As on TensorFlow."""
    steps, is_real = _all_slots(*given)
    if is_real is None:
        return run(steps)

    def each(move: Callable[[Tensor], Tensor]) -> list[Any]:
        return [None if y is None else move(y) for y in steps[:3]]

    if may_pad(steps):
        y_true, y_pred, weights = each(lambda y: with_a_real_step_in_masked(y, is_real))
        guard = functools.partial(_unchanged_unless, ops.any(is_real), objective)
        return run(Steps(y_true, y_pred, weights, is_real, guard))
    if backend.may_unpad(is_real):
        return run(Steps(*each(lambda y: y[is_real])))
    if is_building():  # Only the shapes matter.
        return run(steps)
    raise ValueError(
        f"{objective!r} is not known to work on each step alone, and in a compiled step JAX cannot "
        "leave the masked ones out of its batch. Pass `jit_compile=False`. Or use a function that "
        "returns a value for each step, or a metric class that ignores the steps of weight 0."
    )


def as_returned(y_pred: Any) -> Any:
    """The predictions, with their mask and all else that the model attached to them.

    They may come from a second call of the model, so their values are for no gradient.
    """
    if get_keras_mask(y_pred) is not None or is_building():
        return y_pred
    if (returned := output_before_train_step(y_pred)) is not None:
        return returned
    _refuse_if_masked_in_the_model(backend.as_tensor(y_pred))
    return y_pred


def of_real_steps(y: Tensor, steps: PackedBatch) -> Tensor:
    """As on TensorFlow."""
    if y.shape[:2] != (shape := steps.batch.slot_shape):
        raise ValueError(f"{SAME_ROWS} Received: shape {y.shape}, beside shape {shape}")
    return steps.pack(y)


def call_on_trial(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Raises if it draws a random number, or changes a variable."""
    with keras.StatelessScope() as scope:
        results = function(*tensors)
    if scope.state_mapping:
        raise ValueError("A trial would have side effects.")
    return results


def _all_slots(y_true: Any, y_pred: Any, weights: Any) -> tuple[Steps, Tensor | None]:
    """As one flat batch, and which of them are real. A mask may cover further axes of steps."""
    mask = get_keras_mask(as_returned(y_pred))
    y_true, y_pred = backend.as_tensor(y_true), backend.as_tensor(y_pred)
    check_ranks(y_true, y_pred)
    mask = broadcast_mask(mask, y_pred, 2) if covers(mask, 1) else None
    slot_shape = y_pred.shape[:2] if mask is None else mask.shape
    if weights is not None:
        weights = _for_each_slot(backend.as_tensor(weights), slot_shape)

    def flat(y: Tensor | None) -> Any:
        if y is None:
            return None
        if y.shape[: len(slot_shape)] != slot_shape:
            raise ValueError(f"{SAME_ROWS} Received: shape {y.shape}, beside shape {y_pred.shape}")
        return ops.reshape(y, (math.prod(slot_shape), *y.shape[len(slot_shape) :]))

    return with_a_last_axis(flat(y_true), flat(y_pred), flat(weights)), flat(mask)


def _refuse_if_masked_in_the_model(y_pred: Tensor) -> None:
    alike = [y for y in outputs_in_own_train_step() if y.shape == y_pred.shape]
    if alike and all(covers(get_keras_mask(y), 1) for y in alike):
        raise ValueError(
            "The predictions have lost their mask, so their padding would count. JAX drops it from "
            "what `jax.grad` returns. In your `train_step`, call the loss and the metrics inside "
            "the function that you differentiate."
        )


def _for_each_slot(weights: Tensor, slot_shape: tuple[int, ...]) -> Tensor:
    if is_per_row(weights) and weights.shape[:1] not in ((), slot_shape[:1]):
        raise ValueError(f"{WEIGHTS_FIT} Received: shape {weights.shape}")
    for axes in range(len(slot_shape)):  # Of those that the weights have.
        if weights.shape[:axes] == slot_shape[:axes] and set(weights.shape[axes:]) <= {1}:
            shape = (*slot_shape[:axes], *[1] * (len(slot_shape) - axes))
            return ops.broadcast_to(ops.reshape(weights, shape), slot_shape)
    return weights


@contextlib.contextmanager
def _unchanged_unless(has_steps: Tensor, objective: Any) -> Iterator[None]:
    """With no real step to copy, a metric gets zeros, and may make NaN of them."""
    before = [(variable, variable.value) for variable in getattr(objective, "variables", ())]
    yield
    for variable, value in before:
        variable.assign(ops.where(has_steps, variable.value, value))
