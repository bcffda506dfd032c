"""JAX's transformations of each family are right, or raise."""

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest

import keras_layers as kl
from tests.layers.catalogue import BLOCKS, FEATURES, MaskNaN, apply_all
from tests.on_jax.support import IS_REAL, assert_close, drawn, steps, weights_of, with_weights

THOROUGH = ["channels", "recurrence", "general_cell", "mamba", "mamba2", "gated_delta_net"]


@pytest.fixture(
    params=["logsumexp", "gru", *(pytest.param(n, marks=pytest.mark.thorough) for n in THOROUGH)]
)
def model(request):
    inputs = keras.Input((None, FEATURES))
    return keras.Model(
        inputs, apply_all(BLOCKS[request.param].make(), keras.layers.Masking()(inputs))
    )


def loss_of(model):
    def loss(x):
        return jnp.sum(model(x) ** 2)

    return with_weights(model, loss)


def test_remat_and_vmap_change_no_value_and_no_gradient(model):
    def with_gradients(loss):
        return jax.value_and_grad(loss, (0, 1))

    loss, weights = loss_of(model), weights_of(model)
    batches = np.nan_to_num([steps(), 2 * steps(~IS_REAL)])
    plain = jax.jit(with_gradients(loss))
    expected = [plain(weights, x) for x in batches]
    assert_close(jax.jit(with_gradients(jax.checkpoint(loss)))(weights, batches[0]), expected[0])
    mapped = jax.jit(jax.vmap(with_gradients(loss), (None, 0)))(weights, batches)
    assert_close(mapped, jax.tree.map(lambda *each: np.stack(each), *expected))


def test_other_derivatives_raise(model):
    loss, weights, x = loss_of(model), weights_of(model), drawn(1, 2, FEATURES)
    with pytest.raises(TypeError, match="can't apply forward-mode"):
        jax.jit(jax.jacfwd(loss, 1))(weights, x)
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.jit(jax.jacrev(jax.grad(loss, 1), 1))(weights, x)


@pytest.mark.thorough
def test_training_under_keras_remat_is_the_same():
    def losses(mode):
        keras.utils.set_random_seed(0)
        with keras.RematScope(mode):
            layers = [kl.MinGRU(2, True), kl.CumMax(), kl.Mamba2(2, head_size=2)]
        model = keras.Sequential([keras.Input((None, FEATURES)), MaskNaN(), *layers])
        model.compile("sgd", kl.RaggedLoss("mse"))
        return model.fit(steps(), drawn(4, 6, 2), epochs=3, shuffle=False).history["loss"]

    assert_close(losses("full"), losses(None))


def test_a_model_that_would_lose_its_mask_to_keras_remat_is_refused():
    with keras.RematScope("full"):
        block = keras.Sequential([keras.Input((None, FEATURES)), kl.CumSum()])
    x = drawn(4, 6, FEATURES)
    assert_close(block(x), x.cumsum(1))
    with pytest.raises(ValueError, match="and the model outside it"):
        block(MaskNaN()(x))
