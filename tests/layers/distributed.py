"""Trains one model on one device or two, in a process of its own, and prints the outcome."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

# The halves of each batch hold different numbers of steps, so a mean of means would show.
LENGTHS = [9, 7, 1, 0, 2, 1, 8, 6]
BATCH, EPOCHS = 4, 3


def main(how):
    if how == "mirrored":
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
    strategy = {
        "single": tf.distribute.get_strategy,
        "mirrored": lambda: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
        "multi_worker": tf.distribute.MultiWorkerMirroredStrategy,
    }[how]()
    if how == "mirrored":
        import keras_layers as kl

        with strategy.scope(), pytest.warns(UserWarning, match="`fit`.*`ToRagged`"):
            kl.CumSum()(keras.Input((None, 3), ragged=True))
    print(json.dumps(train(strategy, feeds_ragged_batches=how == "multi_worker")))


def train(strategy, feeds_ragged_batches):
    import keras_layers as kl

    random = np.random.default_rng(0)
    with tf.device("CPU"):
        x = tf.RaggedTensor.from_row_lengths(
            np.float32(random.normal(size=(sum(LENGTHS), 3))), LENGTHS
        )
        y = x[..., :1] * 2
        padded = (x.to_tensor(), x.row_lengths()), y.to_tensor()
    with strategy.scope():
        layers = [
            kl.CumMax(),
            kl.MinGRU(4, return_sequences=True),
            kl.RaggedScan(keras.layers.GRUCell(3)),
            kl.PerStep(keras.layers.Dense(1)),
        ]
        if feeds_ragged_batches:
            inputs = steps = keras.Input((None, 3), ragged=True)
        else:
            inputs = [keras.Input((None, 3)), keras.Input((), dtype="int64")]
            steps = kl.ToRagged()(inputs)
        for layer in layers:
            steps = layer(steps)
        model = keras.Model(inputs, steps)
        model.compile(
            keras.optimizers.SGD(0.1), kl.RaggedLoss("mse"), metrics=[kl.RaggedMetric("mae")]
        )
        model.set_weights([random.normal(0, 0.5, w.shape) for w in model.get_weights()])

    if feeds_ragged_batches:
        losses = run_loop(strategy, model, tf.data.Dataset.from_tensor_slices((x, y)).batch(BATCH))
    else:
        batches = tf.data.Dataset.from_tensor_slices(padded).batch(BATCH)
        losses = model.fit(batches, epochs=EPOCHS, shuffle=False, verbose=0).history["loss"]
    weights = np.concatenate([w.ravel() for w in model.get_weights()]).tolist()
    return {"replicas": strategy.num_replicas_in_sync, "weights": weights, "losses": losses}


def run_loop(strategy, model, dataset):
    def replica_step(x, y):
        with tf.GradientTape() as tape:
            loss = model.loss(y, model(x, training=True))
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    @tf.function
    def step(batch):
        return strategy.reduce("SUM", strategy.run(replica_step, batch), axis=None)

    batches = strategy.experimental_distribute_dataset(dataset)
    return [float(np.mean([step(batch) for batch in batches])) for _ in range(EPOCHS)]
