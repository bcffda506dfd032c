"""Runs a file beside its model."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from keras_layers._converting.drawing import drawn_batches
from keras_layers._converting.signature import Arrays, Runner, Signature
from keras_layers._converting.trials import Call, Trial, trials_of


class Check:
    """What the model gives, for the user's sample or else for drawn input.

    Attributes:
        calls: The model's, in order.
    """

    def __init__(self, signature: Signature, sample: Any) -> None:
        function = signature.traced()

        def model(arrays: Arrays) -> Arrays:
            outputs = function(*(arrays[spec.name] for spec in signature.specs))
            return {name: y.numpy() for name, y in outputs.items()}

        self._trials: list[Trial] = []
        self.calls: list[Call] = []
        refusal: Exception | None = None
        with _keeping_variables(signature.model):
            for batch in drawn_batches(signature) if sample is None else [sample]:
                trials = trials_of(signature, batch)
                try:
                    self.calls += [call for trial in trials for call in trial.run(model)]
                    self._trials += trials
                except tf.errors.InvalidArgumentError as error:  # Such as rows that are too short.
                    if sample is not None:
                        raise
                    refusal = error
        if not any(np.isfinite(y).any() for _, outputs in self.calls for y in outputs.values()):
            tried = "input that was drawn at random" if sample is None else "this `sample`"
            raise ValueError(
                f"The file cannot be checked, as the model gives no finite result for {tried}. "
                "Pass a batch of real input as `sample`."
            ) from refusal

    def errors(self, file: Runner) -> dict[str, float]:
        """For each output, how far the file is from the model."""
        calls = [call for trial in self._trials for call in trial.run(file)]
        return {
            name: _error(*([call.outputs[name] for call in side] for side in (calls, self.calls)))
            for name in self.calls[0].outputs
        }


def _error(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The largest difference over the largest value, or the share of integers that differ."""
    if [y.shape for y in actual] != [y.shape for y in expected]:
        return np.inf
    found, wanted = (np.concatenate([y.ravel() for y in side]) for side in (actual, expected))
    if not np.issubdtype(wanted.dtype, np.inexact):
        return float(np.sum(found != wanted) / max(wanted.size, 1))
    is_finite = np.isfinite(wanted)
    if not np.array_equal(found[~is_finite], wanted[~is_finite], equal_nan=True):
        return np.inf
    gaps = np.nan_to_num(np.abs(found[is_finite] - wanted[is_finite]), nan=np.inf, posinf=np.inf)
    return float(gaps.max(initial=0)) / float(np.abs(wanted[is_finite]).max(initial=0) or 1)


@contextlib.contextmanager
def _keeping_variables(model: Any) -> Iterator[None]:
    """A call changes those of stateful layers, and the seeds."""
    values = [(variable, variable.numpy()) for variable in model.non_trainable_variables]
    try:
        yield
    finally:
        for variable, value in values:
            variable.assign(value)
