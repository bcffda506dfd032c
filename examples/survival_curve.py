"""Survival curves as running products of hazards, on GBSG2 (Schumacher et al. 1994)."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from lifelines import KaplanMeierFitter, datasets, utils
from matplotlib.figure import Figure

from keras_layers import CumProd

INTERVALS, INTERVAL_DAYS = 15, 182


def negative_log_likelihood(outcome: tf.Tensor, survival: tf.Tensor) -> tf.Tensor:
    """An event in interval k has probability S[k-1] - S[k], and censoring there has S[k-1]."""
    interval, had_event = tf.cast(outcome[:, 0], tf.int32), outcome[:, 1]
    curve = tf.pad(survival, [[0, 0], [1, 0]], constant_values=1)
    before, after = (tf.gather(curve, interval + k, batch_dims=1) for k in (0, 1))
    return -tf.math.log(before - had_event * after + 1e-7)


def main(epochs: int = 60, plot: Path = Path("out/survival_curve.png")) -> float:
    keras.utils.set_random_seed(0)
    table = datasets.load_gbsg2()
    days, events = table["time"].to_numpy(), table["cens"].to_numpy()
    counts = np.log1p(table[["age", "tsize", "pnodes", "progrec", "estrec"]].to_numpy())
    traits = [table["horTh"] == "yes", table["menostat"] == "Post", table["tgrade"].str.len()]
    x = np.column_stack([counts, *traits])
    train, test = np.split(np.random.permutation(len(x)), [480])
    x = (x - x[train].mean(0)) / x[train].std(0)

    model = keras.Sequential(
        [
            keras.Input(x.shape[1:]),
            keras.layers.Dense(4, "tanh", kernel_regularizer="l2"),
            # One minus each interval's hazard.
            keras.layers.Dense(
                INTERVALS,
                "sigmoid",
                kernel_initializer="zeros",
                bias_initializer="ones",
                kernel_regularizer="l2",
            ),
            CumProd(),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), negative_log_likelihood)
    outcomes = np.column_stack([days // INTERVAL_DAYS, events]).astype("float32")
    model.fit(x[train], outcomes[train], epochs=epochs, verbose=0)

    survival = model.predict(x[test], verbose=0)
    concordance = float(utils.concordance_index(days[test], survival.sum(1), events[test]))
    print(f"Concordance index on {len(test)} held-out patients: {concordance:.3f}")
    draw(survival, days[test], events[test], plot)
    print(f"Plot written to {plot}")
    return concordance


def draw(survival: np.ndarray, days: np.ndarray, events: np.ndarray, path: Path) -> None:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    is_low_risk = survival.sum(1) > np.median(survival.sum(1))
    for name, half, colour in [
        ("Lower risk", is_low_risk, "C0"),
        ("Higher risk", ~is_low_risk, "C1"),
    ]:
        years = np.arange(INTERVALS + 1) * INTERVAL_DAYS / 365
        axes.plot(years, [1, *survival[half].mean(0)], colour, label=f"{name}, model")
        observed = KaplanMeierFitter().fit(days[half] / 365, events[half]).survival_function_
        axes.step(
            observed.index, observed, f"{colour}:", where="post", label=f"{name}, Kaplan-Meier"
        )
    axes.set(
        xlabel="Years", ylabel="Recurrence-free survival", ylim=(0, 1), title="Held-out patients"
    )
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    main()
