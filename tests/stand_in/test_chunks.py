"""What Mamba-2 and the delta rule cost a GPU, in chunks."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
import tf_ops
from tests import trainings
from tests.layers.catalogue import FEATURES
from tests.stand_in import proxies
from tests.stand_in.events import recording
from tests.stand_in.test_steps import LONG, one_step

LAYERS = {
    "Mamba2": functools.partial(kl.Mamba2, 4, head_size=2),
    "GatedDeltaNet": functools.partial(kl.GatedDeltaNet, 2, 4),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("has_states", [False, True])
def test_rows_of_more_chunks_cost_no_compiling_and_no_more_copies(name, has_states):
    def batch(factor):
        lengths = [factor * length for length in LONG]
        return trainings.sequences("ragged", lengths, FEATURES), np.zeros((len(LONG), FEATURES))

    x = keras.Input((None, FEATURES), ragged=True)
    y, *_ = keras.tree.flatten(LAYERS[name](return_state=has_states)(x))
    model = keras.Model(x, kl.RaggedScan("sum", return_sequences=False)(y))
    model.compile("sgd", "mse")
    first = one_step(model, *batch(60))
    assert not {"KerasScan>MatrixRecurrence", "KerasScan>DeltaRule"} & set(first.launches)
    with recording() as events:
        model.fit(*batch(150))
    assert not events.compiled
    assert one_step(model, *batch(150)).copies == first.copies


# For 4 rows of 2,048 steps, with gradients: launches, GB moved, and billions of operations.
PROXIES = {"matrix_recurrence": (57, 4.8, 25), "delta_rule": (723, 20, 114)}


@pytest.mark.parametrize("name", PROXIES)
def test_the_proxies_in_the_manual(name):
    groups = 24 if name == "delta_rule" else 1
    shapes = [(groups, 128), (groups, 128), (24, 64), *[(24,)] * (2 if groups > 1 else 1)]

    @tf.function(jit_compile=True)
    def gradients(*given):
        with tf.GradientTape() as tape:
            tape.watch(given)
            y, _ = getattr(tf_ops, name)(*given)
        return tape.gradient(y, given, y)

    found = proxies.of_program(gradients, *(tf.zeros([4, 2048, *shape]) for shape in shapes))
    # Other versions of XLA fuse otherwise.
    np.testing.assert_allclose(found / [1, 1e9, 1e9], PROXIES[name], 0.3)
