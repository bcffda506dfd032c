"""Cox's partial likelihood as a Keras loss, beside lifelines, on GBSG2 (Schumacher et al. 1994)."""

import keras
import numpy as np
import tensorflow as tf
from lifelines import CoxPHFitter, datasets

import tf_ops

TRAITS = ["age", "tsize", "pnodes", "progrec", "estrec", "horTh"]


@keras.saving.register_keras_serializable("examples")
def cox_loss(outcomes: tf.Tensor, log_hazards: tf.Tensor) -> tf.Tensor:
    """Minus each patient's term, in order of time. An outcome is (whole days, had an event)."""
    keys = 2 * outcomes[:, 0] - outcomes[:, 1]  # A day's events come before its censorings.
    order = tf.argsort(keys)
    keys, events, scores = (tf.gather(x, order) for x in (keys, outcomes[:, 1], log_hazards[:, 0]))
    at_risk = tf.concat([tf_ops.cumlogsumexp(scores, reverse=True), [-np.inf]], 0)

    # Efron's method: each of d tied events takes 1/d of their total hazard out of the risk set.
    first, end = (tf.searchsorted(keys, keys, side) for side in ("left", "right"))
    share = tf.cast((tf.range(tf.size(keys)) - first) / (end - first), scores.dtype)
    before, after = tf.gather(at_risk, first), tf.gather(at_risk, end)
    return events * (before + tf.math.log1p(share * tf.math.expm1(after - before)) - scores)


def main(epochs: int = 60) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the standardised traits, from Keras and from lifelines."""
    table = datasets.load_gbsg2()
    traits = table.assign(horTh=table["horTh"] == "yes")[TRAITS].astype(float)
    traits, outcomes = (traits - traits.mean()) / traits.std(), table[["time", "cens"]]

    linear = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((len(TRAITS),)), linear])
    model.compile(keras.optimizers.SGD(0.5, momentum=0.7), cox_loss)
    x, y = traits.to_numpy("float32"), outcomes.to_numpy("float32")
    model.fit(x, y, batch_size=len(x), epochs=epochs, verbose=0)  # A risk set needs everyone.

    peer = CoxPHFitter().fit(traits.join(outcomes), "time", "cens")
    ours = linear.get_weights()[0][:, 0]
    print(peer.params_.to_frame("lifelines").assign(keras=ours).round(4))
    likelihood = -len(x) * model.evaluate(x, y, batch_size=len(x), verbose=0)
    print(f"Log partial likelihood: {likelihood:.3f}, and {peer.log_likelihood_:.3f} in lifelines")
    return ours, peer.params_.to_numpy()


if __name__ == "__main__":
    main()
