"""Finds out whether a loss or metric function compares steps, by trying it on drawn ones."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from keras_layers._keras.private import wrapped_function
from keras_layers._objectives.on_tensorflow.under_xla import is_stock
from tf_ops._tensorflow.dtypes import wide_type
from tf_ops._tensorflow.graphs import unrepeatable_ops

Function = Callable[[tf.Tensor, tf.Tensor], Any]

_STEPS = 12
_TOLERANCE = 3e-5
_MOVED = np.array([7, 2, 11, 0, 5, 9, 4])  # No two stay neighbours.


class FunctionProbe:
    """Tries it once for each shape of a step."""

    def __init__(self, objective: Any) -> None:
        self._objective = objective
        self._is_stepwise: dict[str, bool] = {}

    def is_stepwise(self, function: Function, y_true: Any, y_pred: Any) -> bool:
        """Whether each step surely gets a value of its own. Raises if it is listwise."""
        if is_stock(self._objective):
            name = getattr(wrapped_function(self._objective), "__name__", "")
            if y_pred.shape[1:] == [1] and ("categorical" in name or name == "cosine_similarity"):
                self._refuse()  # With one score for a step, the classes can only be the steps.
            return False
        specs = [tf.TensorSpec([None, *y.shape[1:]], y.dtype) for y in (y_true, y_pred)]
        if (key := repr(specs)) not in self._is_stepwise:
            self._is_stepwise[key] = self._try(function, specs)
        return self._is_stepwise[key]

    def _try(self, function: Function, specs: list[tf.TensorSpec]) -> bool:
        with tf.init_scope(), tf.device("CPU:0"):
            try:
                trial = _Trial(function, specs)
                is_listwise, is_stepwise = trial.is_listwise(), trial.is_stepwise()
            except Exception:  # It need not take such input. The real call shows any true fault.
                return False
        if is_listwise:
            self._refuse()
        return is_stepwise

    def _refuse(self) -> NoReturn:
        raise ValueError(
            f"On these shapes, {self._objective!r} is listwise: it compares steps with each other. "
            "The wrapper hands it the steps of all rows as one batch, so use it unwrapped, on the "
            "ragged predictions or after `ToPadded`. For a value of the whole batch, return a "
            "scalar."
        )


class _Trial:
    """On drawn steps. It runs nothing that would use up a random number, or change a variable."""

    def __init__(self, function: Function, specs: list[tf.TensorSpec]) -> None:
        self._function, self._specs = function, specs
        random = np.random.default_rng(0)
        self._steps, self._others = self._draw(random), self._draw(random)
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

    def _draw(self, random: np.random.Generator) -> list[np.ndarray]:
        """Targets of 0 and 1 pass for labels, and these predictions for probabilities or logits."""
        shapes = [[_STEPS, *(size or 3 for size in spec.shape[1:])] for spec in self._specs]
        return [random.integers(2, size=shapes[0]), random.uniform(0.05, 0.95, shapes[1])]

    def _run(self, *arrays: np.ndarray) -> np.ndarray:
        given = [
            tf.cast(y, wide_type(spec.dtype)) for y, spec in zip(arrays, self._specs, strict=True)
        ]
        traced = tf.function(lambda *ys: self._function(*ys), autograph=False)
        concrete = traced.get_concrete_function(*given)
        if unrepeatable_ops(concrete.graph):
            raise ValueError("A trial would have side effects.")
        return np.asarray(concrete(*given), np.complex128)


def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    scale = np.abs(a[np.isfinite(a)]).max(initial=0)
    return a.shape != b.shape or not np.allclose(a, b, 0, _TOLERANCE * scale + 1e-6, equal_nan=True)
