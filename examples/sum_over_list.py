"""Sums across a list of matrices, concatenates the results, and differentiates them."""

import keras
import numpy as np
import tensorflow as tf

from keras_layers import CumSum


def main() -> list[np.ndarray]:
    inputs = [keras.Input((5,)), keras.Input((5,))]
    model = keras.Model(inputs, keras.layers.Concatenate()(CumSum()(inputs)))

    matrices = [tf.Variable([[1.0, 2, 3, 4, 5]]), tf.Variable([[10.0, 20, 30, 40, 50]])]
    with tf.GradientTape() as tape:
        running_sums = model(matrices)
        loss = tf.reduce_sum(running_sums**2) / 2
    gradients = [gradient.numpy() for gradient in tape.gradient(loss, matrices)]
    print("Running sums:", running_sums.numpy())
    print("Gradients:", *gradients)
    return gradients


if __name__ == "__main__":
    main()
