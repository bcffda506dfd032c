"""Learns to rank from ordered lists of unequal length, with ListMLE (Xia et al. 2008).

The lists are groups of patients from scikit-learn's diabetes data (Efron et al. 2004), ordered by
how far the disease went. The baseline is a regression, which sees that figure itself.
"""

import keras
import numpy as np
import tensorflow as tf
from lifelines.utils import concordance_index
from sklearn import datasets

import tf_ops
from keras_layers import PerStep


@keras.saving.register_keras_serializable("examples")
def list_mle(_: tf.Tensor, scores: tf.RaggedTensor) -> tf.Tensor:
    """Minus the mean log probability of the lists' orders, if items are drawn by their softmax."""
    left = tf_ops.cumlogsumexp(scores, axis=1, reverse=True)
    return tf.reduce_sum(left.values - scores.values) / tf.cast(scores.nrows(), scores.dtype)


def main(epochs: int = 20) -> dict[str, float]:
    """For each model, the share of pairs of held-out patients that it puts in the right order."""
    keras.utils.set_random_seed(0)
    x, y = datasets.load_diabetes(return_X_y=True)
    x, y = (x / x.std(0)).astype("float32"), (y - y.mean()) / y.std()
    train, test = np.split(np.random.permutation(len(x)), [300])
    groups = [np.random.choice(train, n, replace=False) for n in np.random.randint(2, 20, 256)]
    lists = tf.gather(x, tf.ragged.constant([group[np.argsort(-y[group])] for group in groups]))

    scorers = {name: keras.layers.Dense(1) for name in ("ListMLE", "regression")}
    ranker = keras.Sequential([keras.Input((None, 10), ragged=True), PerStep(scorers["ListMLE"])])
    ranker.compile(keras.optimizers.Adam(0.03), list_mle)
    ranker.fit(lists, np.zeros(len(groups)), epochs=epochs, verbose=0)  # The order is the target.

    regression = keras.Sequential([keras.Input((10,)), scorers["regression"]])
    regression.compile(keras.optimizers.Adam(0.03), "mse")
    regression.fit(x[train], y[train], epochs=epochs, verbose=0)

    results = {}
    for name, scorer in scorers.items():
        results[name] = float(concordance_index(y[test], scorer(x[test])[:, 0]))
        print(f"{name}: {results[name]:.1%} of pairs in the right order")
    return results


if __name__ == "__main__":
    main()
