"""Carries a state across groups of different sizes, inside a conditional, compiled by XLA."""

import numpy as np
import tensorflow as tf

import tf_ops

GROUP_SIZES = [1, 2, 1, 4, 2]


def main() -> float:
    random = np.random.default_rng(0)
    vectors = tf.constant(random.normal(size=(10, 11)))
    w1, w2 = tf.Variable(random.normal(size=(11, 7))), tf.Variable(random.normal(size=(7, 1)))

    def step(state: tf.Tensor, group: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        state = tf.reduce_sum(tf.tanh(group @ w1 + state) @ w2)
        return state, state

    def gradients(groups: tf.RaggedTensor, enabled: tf.Tensor) -> list[tf.Tensor]:
        zero = tf.constant(0, tf.float64)
        with tf.GradientTape() as tape:
            total = tf.cond(
                enabled,
                lambda: tf.reduce_sum(tf_ops.scan_groups(step, zero, groups)[1]),
                lambda: zero,
            )
        return list(tape.gradient(total, [w1, w2]))

    inputs = tf.RaggedTensor.from_row_lengths(vectors, GROUP_SIZES), tf.constant(True)
    eager, compiled = gradients(*inputs), tf.function(gradients, jit_compile=True)(*inputs)
    gap = max(float(np.abs(a - b).max()) for a, b in zip(eager, compiled, strict=True))
    print("Gradient for W2:", compiled[1].numpy()[:, 0].round(3))
    print(f"Largest difference between the eager and the compiled gradients: {gap:.1e}")
    return gap


if __name__ == "__main__":
    main()
