"""A row that is fed piece by piece gives what the whole row gives."""

import itertools

import keras
import numpy as np
import pytest

import keras_layers as kl
from keras_layers._keras.private import get_keras_mask
from tests.layers.catalogue import BLOCKS, FEATURES, apply_all
from tests.on_jax.support import DENSE_BLOCKS, IS_REAL, assert_close, drawn, steps

L = keras.layers
FORWARD = [
    name
    for name in DENSE_BLOCKS
    if not BLOCKS[name].mixes_segments
    and not any(getattr(layer, "runs_backwards", False) for layer in BLOCKS[name].make())
]
STATEFUL = {
    "mean": lambda **options: kl.RaggedScan("mean", **options),
    "lstm": lambda **options: kl.RaggedScan(L.LSTMCell(2), **options),
    "general_cell": lambda **options: kl.RaggedScan(L.GRUCell(2, "softsign"), **options),
    "min_gru": lambda **options: kl.MinGRU(2, True, **options),
    "mamba2": lambda **options: kl.Mamba2(2, head_size=2, **options),
}


@pytest.mark.parametrize(
    "names, policy, tolerance",
    [
        (["max", "gru", "mamba2"], "float32", 1e-5),
        pytest.param(FORWARD, "float32", 1e-5, marks=pytest.mark.thorough),
        pytest.param(FORWARD, "mixed_bfloat16", 3e-2, marks=pytest.mark.thorough),
    ],
)
def test_streaming(names, policy, tolerance, tmp_path):
    keras.config.set_dtype_policy(policy)
    inputs = keras.Input((None, FEATURES))
    x = L.Masking()(inputs)
    model = keras.Model(inputs, [apply_all(BLOCKS[name].make(), x) for name in names])
    kl.Streaming(model).save(tmp_path / "step.keras")
    step = keras.saving.load_model(tmp_path / "step.keras")
    rows = np.nan_to_num(steps())
    states, pieces = step.initial_states(len(IS_REAL)), []
    for begin, end in itertools.pairwise([0, 2, 4, 6]):
        results = step.predict_on_batch([rows[:, begin:end], *states])
        pieces.append(results[: len(names)])
        states = results[len(names) :]
    streamed = [np.concatenate(parts, 1) for parts in zip(*pieces, strict=True)]
    assert_close(streamed, model.predict_on_batch(rows), tolerance)


class Noise(L.Layer):
    """It draws even in inference, and counts the lengths that it is traced for."""

    def __init__(self):
        super().__init__()
        self.seeds, self.traces = keras.random.SeedGenerator(0), 0

    def call(self, x):
        self.traces += 1
        return keras.random.normal(x.shape, seed=self.seeds)


def test_a_step_in_a_loop_compiles_for_few_lengths_and_keeps_its_seeds_and_masks():
    inputs, noise = keras.Input((None, 1)), Noise()
    x = L.Masking()(inputs)
    last = kl.RaggedScan("max", return_sequences=False)(x)
    step = kl.Streaming(keras.Model(inputs, [kl.CumSum()(x), last, noise(last)]))
    draws, noise.traces = set(), 0
    for length in range(1, 8):
        piece = np.float32([[3, 0, 1, 0, 0, 2, 0], [0] * 7])[:, :length, None]
        sums, peak, drawn_noise, *_ = step([piece, *step.initial_states(2)])
        assert_close([sums[:, :, 0], get_keras_mask(sums)], [piece.cumsum(1)[..., 0], piece.any(2)])
        assert_close(peak[:, 0], np.float32([3, 0]))
        draws.add(float(drawn_noise[0, 0]))
    assert (noise.traces, len(draws)) == (3, 7)


@pytest.mark.parametrize("name", STATEFUL)
def test_a_stateful_layer_goes_on_from_the_last_batch(name):
    whole, pieces = (
        keras.Sequential([keras.Input((None, FEATURES), 4), STATEFUL[name](stateful=stateful)])
        for stateful in (False, True)
    )
    pieces.set_weights(whole.get_weights())
    x = drawn(4, 6, FEATURES)
    expected, (first, second) = whole.predict_on_batch(x), np.split(x, 2, 1)
    assert_close(pieces.predict_on_batch(first), expected[:, :3])
    assert_close(pieces.predict_on_batch(second), expected[:, 3:])

    pieces.layers[0].reset_state()
    assert_close(pieces.predict(np.concatenate([first, second]), 4)[4:], expected[:, 3:])

    pieces.layers[0].reset_state()
    pieces.compile(keras.optimizers.SGD(0.0), "mae")
    targets = np.concatenate(np.split(expected, 2, 1))
    history = pieces.fit(np.concatenate([first, second]), targets, 4, shuffle=False).history
    assert history["loss"][0] < 1e-5
