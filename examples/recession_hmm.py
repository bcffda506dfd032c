"""Finds the recessions of the United States with a hidden Markov model, fitted by gradient.

The series are the quarterly changes in consumption, production and unemployment since 1970, from
Hyndman and Athanasopoulos (2018), as sktime ships them. The model sees no labels. It is compared
with the peaks and troughs that the National Bureau of Economic Research has dated.
"""

import keras
import numpy as np
import tensorflow as tf
from sktime.datasets import load_uschange

import tf_ops

FIRST_YEAR = 1970
# Each lasts from the quarter after a peak to that of the trough, as (year, quarter).
RECESSIONS = [
    ((1970, 1), (1970, 4)),
    ((1974, 1), (1975, 1)),
    ((1980, 2), (1980, 3)),
    ((1981, 4), (1982, 4)),
    ((1990, 4), (1991, 1)),
    ((2001, 2), (2001, 4)),
    ((2008, 1), (2009, 2)),
]


def read_series() -> np.ndarray:
    """One row of standardised steps."""
    consumption, others = load_uschange()
    series = np.column_stack([consumption, others["Production"], others["Unemployment"]])
    standardised: np.ndarray = (series - series.mean(0)) / series.std(0)
    return standardised[None].astype("float32")


def main(steps: int = 300) -> dict[str, float]:
    series = read_series()
    # Each state is a normal distribution. The second starts out as the one of hard times.
    means = keras.Variable([[0.0, 0.0, 0.0], [-1.0, -1.0, 1.0]])
    log_scales, logits = (keras.Variable("zeros", shape) for shape in [(2, 3), (2, 2)])
    weights, optimizer = [means, log_scales, logits], keras.optimizers.Adam(0.05)

    def chain() -> dict[str, tf.Tensor]:
        distances = (series[:, :, None] - means.value) * tf.exp(-log_scales.value)
        densities = -0.5 * (distances**2 + np.log(2 * np.pi)) - log_scales.value
        return {
            "scores": tf.reduce_sum(densities, -1),
            "transitions": tf.nn.log_softmax(logits),
            "start": tf.math.log([0.5, 0.5]),
        }

    @tf.function
    def train_step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = -tf_ops.crf_log_partition(**chain())[0]
        optimizer.apply(tape.gradient(loss, weights), weights)
        return -loss

    log_likelihoods = [train_step() for _ in range(steps)]
    is_found = tf_ops.viterbi(**chain())[0].numpy()[0] == 1
    dates = [(FIRST_YEAR + i // 4, i % 4 + 1) for i in range(len(is_found))]
    are_in = np.array([[first <= date <= last for date in dates] for first, last in RECESSIONS])
    results = {
        "log likelihood": float(log_likelihoods[-1]),
        "recessions found": float((are_in & is_found).any(1).sum()),
        "share of quarters that agree": float(np.mean(are_in.any(0) == is_found)),
    }
    for name, value in results.items():
        print(f"{name}: {value:.6g}")
    return results


if __name__ == "__main__":
    main()
