"""The chunks that a GPU runs give what the step kernels do."""

from unittest import mock

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest

import keras_layers as kl
from _jax_ops import forms
from tests.on_jax.support import assert_close, drawn, steps, weights_of, with_weights

IS_REAL = np.random.default_rng(0).random((3, 100)) < [[0.8], [0], [1]]
IDS = np.tile(np.arange(100) // 45, (3, 1))
LAYERS = {
    "mamba2": lambda **options: kl.Mamba2(2, head_size=2, groups=2, **options),
    "delta": lambda **options: kl.GatedDeltaNet(1, 3, value_heads=2, **options),
}


def as_on_gpu():
    return mock.patch.object(forms, "is_on_gpu", return_value=True)


@pytest.mark.parametrize(
    ("name", "has_states"),
    [
        ("mamba2", True),
        ("delta", False),
        pytest.param("mamba2", False, marks=pytest.mark.thorough),
        pytest.param("delta", True, marks=pytest.mark.thorough),
    ],
)
def test_values_and_gradients_on_masked_and_packed_rows(name, has_states):
    layer, x = LAYERS[name](return_state=has_states, reverse=has_states), steps(IS_REAL, 4)
    layer.build(x.shape)
    states = [drawn(*state.shape) for state in layer.fresh_states(None, 3)] if has_states else None

    def loss(x, states):
        results = layer(x, states, mask=IS_REAL, segment_ids=IDS)
        return sum(jnp.sum(jnp.sin(y)) for y in jax.tree.leaves(results)), results

    def traced():
        function = jax.grad(with_weights(layer, loss), (0, 1, 2), has_aux=True)
        return jax.jit(function).lower(weights_of(layer), x, states)

    with as_on_gpu():
        in_chunks = traced()
    by_steps = traced()
    kernel = "DeltaRule" if name == "delta" else "MatrixRecurrence"
    assert kernel in by_steps.as_text() and kernel not in in_chunks.as_text()
    results = (form.compile()(weights_of(layer), x, states) for form in (in_chunks, by_steps))
    assert_close(*results, 1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize("name", LAYERS)
def test_a_fault_stays_in_its_segment_under_mixed_precision(name):
    layer, x = LAYERS[name](dtype="mixed_float16"), drawn(3, 100, 4)
    x[0, 50] = np.inf

    def run(x):
        y, pull_back = jax.vjp(lambda x: layer(x, segment_ids=IDS), x)
        return y, pull_back(y)[0]

    layer.build(x.shape)
    with as_on_gpu():
        y, dx = jax.jit(run)(x)
    assert y.dtype == jnp.float16
    for result, first in [(y, 50), (dx, 45)]:
        is_spoiled = ~np.isfinite(result).all(-1)
        assert np.array_equal(np.flatnonzero(is_spoiled), np.arange(first, 90))


@pytest.mark.thorough
def test_a_row_of_masked_steps_gives_back_any_state():
    layer = LAYERS["delta"](return_state=True)
    layer.build((2, 3, 4))
    conv_state, state = layer.fresh_states(None, 2)
    state = state.at[1, 0, 0, 0].set(np.inf)
    with as_on_gpu():
        *_, final = jax.jit(lambda m: layer(drawn(2, 3, 4), [conv_state, state], mask=m))(
            IS_REAL[:2, :3]
        )
    assert np.array_equal(final[1], state[1])


def test_keras_can_infer_the_shapes_of_a_layer_that_holds_one():
    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.mixer = LAYERS["delta"]()

        def call(self, x):
            return x + self.mixer(x)

    with as_on_gpu():
        assert Block()(keras.Input((None, 4))).shape == (None, None, 4)
