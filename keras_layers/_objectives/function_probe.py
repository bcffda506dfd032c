"""Finds out whether a loss or metric function compares steps, by trying it on drawn ones."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import keras
import numpy as np
from keras import ops

from _keras_scan.dtypes import wide_type
from keras_layers._backend import ON_TENSORFLOW, backend
from keras_layers._keras.private import wrapped_function
from keras_layers._objectives import on_backend
from keras_layers._objectives.steps import is_stock
from keras_layers._sequences.values import Tensor, Tensors, dtype_of

Function = Callable[[Tensor, Tensor], Any]

_STEPS = 12
_TOLERANCE = 3e-5
_MOVED = np.array([7, 2, 11, 0, 5, 9, 4])  # No two stay neighbours.


class _Verdict(NamedTuple):
    is_listwise: bool = False
    is_stepwise: bool = False


class FunctionProbe:
    """Tries it once for each shape of a step."""

    def __init__(self, objective: Any) -> None:
        self._objective = objective
        self._verdicts: dict[str, _Verdict] = {}

    def refuse_if_listwise(self, function: Function, y_true: Tensor, y_pred: Tensor) -> None:
        if is_stock(self._objective):
            name = getattr(wrapped_function(self._objective), "__name__", "")
            reads_classes = "categorical" in name or name == "cosine_similarity"
            if reads_classes and tuple(y_pred.shape[1:]) == (1,):
                self._refuse()  # With one score for a step, the classes can only be the steps.
        elif self._verdict(function, [y_true, y_pred]).is_listwise:
            self._refuse()

    def may_pad(self, function: Function, y_true: Tensor, y_pred: Tensor) -> bool:
        """Whether each step surely gets a value of its own. Raises if it is listwise."""
        self.refuse_if_listwise(function, y_true, y_pred)
        if ON_TENSORFLOW and is_stock(self._objective):  # Those are right on a size that varies.
            return False
        return self._verdict(function, [y_true, y_pred]).is_stepwise

    def _verdict(self, function: Function, like: Tensors) -> _Verdict:
        if (key := _key_of(like)) not in self._verdicts:
            with backend.eagerly(), backend.on_host():
                try:
                    trial = _Trial(function, like)
                    self._verdicts[key] = _Verdict(trial.is_listwise(), trial.is_stepwise())
                except Exception:  # It need not take such input. The real call shows a true fault.
                    self._verdicts[key] = _Verdict()
        return self._verdicts[key]

    def _refuse(self) -> NoReturn:
        raise ValueError(
            f"On these shapes, {self._objective!r} is listwise: it compares steps with each other. "
            "The wrapper hands it the steps of all rows as one batch, so use it unwrapped, on the "
            "ragged predictions or after `ToPadded`. For a value of the whole batch, return a "
            "scalar."
        )


class _Trial:
    def __init__(self, function: Function, like: Tensors) -> None:
        self._function, self._like = function, like
        random = np.random.default_rng(0)
        self._steps, self._others = _draw(random, like), _draw(random, like)
        self._values = self._run(*self._steps)

    def is_listwise(self) -> bool:
        values = self._values
        if values.ndim == 0:
            order = np.concatenate([_MOVED, np.setdiff1d(range(_STEPS), _MOVED)])
            moved = self._run(*(y[order] for y in self._steps))
            return _differ(values, moved) or self._needs_a_list()
        if len(values) != _STEPS:
            return True
        pairs = zip(self._steps, self._others, strict=True)
        moved = self._run(*(np.concatenate([y[_MOVED], z[len(_MOVED) :]]) for y, z in pairs))
        return _differ(values[_MOVED], moved[: len(_MOVED)]) or self._needs_a_list()

    def is_stepwise(self) -> bool:
        values, fewer = self._values, self._run(*(y[_MOVED] for y in self._steps))
        return values.shape[:1] == (_STEPS,) and not _differ(values[_MOVED], fewer)

    def _needs_a_list(self) -> bool:
        """Whether it takes a step's one score for a whole list, and so ignores it."""
        (y_true, y_pred), (_, other) = self._steps, self._others
        if y_pred.shape[1:] != (1,) or _differ(self._values, self._run(y_true, other)):
            return False
        y_true, y_pred, other = (y.reshape(2, -1) for y in (y_true, y_pred, other))
        return _differ(self._run(y_true, y_pred), self._run(y_true, other))

    def _run(self, *arrays: np.ndarray) -> np.ndarray:
        given = map(_as_tensor_like, self._like, arrays)
        return np.asarray(on_backend.call_on_trial(self._function, *given), np.complex128)


class WeightProbe:
    """Tries a metric class once for each shape of a step."""

    def __init__(self, metric: keras.metrics.Metric) -> None:
        self._metric = metric
        self._verdicts: dict[str, bool] = {}

    def may_pad(self, y_true: Tensor, y_pred: Tensor) -> bool:
        if (key := _key_of([y_true, y_pred])) not in self._verdicts:
            self._verdicts[key] = _ignores_weightless_steps(self._metric, y_true, y_pred)
        return self._verdicts[key]


def _ignores_weightless_steps(metric: keras.metrics.Metric, y_true: Tensor, y_pred: Tensor) -> bool:
    """Whether copies of a step, with a weight of 0, leave the result as it is."""

    def result(order: np.ndarray, weights: Tensor | None) -> np.ndarray:
        given = map(_as_tensor_like, like, (y[order] for y in steps))
        with keras.StatelessScope():
            metric.reset_state()
            metric.update_state(*given, sample_weight=weights)
            return np.concatenate([np.ravel(y) for y in keras.tree.flatten(metric.result())])

    like, slots = [y_true, y_pred], np.arange(2 * _STEPS)
    steps, is_real = _draw(np.random.default_rng(0), like), slots < _STEPS
    with backend.eagerly():
        try:
            padded = result(np.where(is_real, slots, 0), ops.cast(is_real, metric.dtype))
            return not _differ(result(slots[is_real], None), padded)
        except Exception:
            return False


def _key_of(like: Tensors) -> str:
    return repr([(tuple(y.shape[1:]), dtype_of(y)) for y in like])


def _draw(random: np.random.Generator, like: Tensors) -> list[np.ndarray]:
    """Targets of 0 and 1 pass for labels, and these predictions for probabilities or logits."""
    shapes = [[_STEPS, *(size or 3 for size in y.shape[1:])] for y in like]
    return [random.integers(2, size=shapes[0]), random.uniform(0.05, 0.95, shapes[1])]


def _as_tensor_like(like: Tensor, array: np.ndarray) -> Tensor:
    return ops.cast(array, wide_type(dtype_of(like)))


def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    scale = np.abs(a[np.isfinite(a)]).max(initial=0)
    return a.shape != b.shape or not np.allclose(a, b, 0, _TOLERANCE * scale + 1e-6, equal_nan=True)
