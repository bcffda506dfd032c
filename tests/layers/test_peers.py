"""With the same random weights, we give what other people's code gives, where it is installed."""

import importlib.util
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
import tf_ops
from examples import port_checkpoint
from tests import modes
from tests.support import assert_close, gradient, random_rows

FEATURES = 12
# The model in transformers, its mixer, its configuration's name and options, and our layer.
MIXERS = {
    "Mamba": ("mamba", "MambaMixer", "MambaConfig", {"state_size": 5}, lambda: kl.Mamba(5)),
    "Mamba2": (
        "mamba2",
        "Mamba2Mixer",
        "Mamba2Config",
        {"state_size": 5, "head_dim": 4, "num_heads": 6, "n_groups": 2, "chunk_size": 16},
        lambda: kl.Mamba2(5, head_size=4, groups=2),
    ),
    "GatedDeltaNet": (
        "qwen3_next",
        "Qwen3NextGatedDeltaNet",
        "Qwen3NextConfig",
        {
            "linear_num_key_heads": 2,
            "linear_key_head_dim": 5,
            "linear_num_value_heads": 4,
            "linear_value_head_dim": 3,
        },
        lambda: kl.GatedDeltaNet(2, 5, value_heads=4, value_size=3),
    ),
}


@pytest.mark.parametrize("name", MIXERS)
@pytest.mark.parametrize("form", [modes.eager, modes.portable, modes.as_on_gpu])
def test_a_mixer_gives_the_outputs_and_gradients_of_transformers(name, form):
    torch, (model, mixer, config, options, make) = pytest.importorskip("torch"), MIXERS[name]
    module = pytest.importorskip(f"transformers.models.{model}.modeling_{model}")
    theirs = getattr(module, mixer)(getattr(module, config)(hidden_size=FEATURES, **options), 0)
    torch.manual_seed(0)
    weights = dict(theirs.named_parameters())
    for weight in weights.values():
        torch.nn.init.normal_(weight, std=0.3)
    x, dy = (np.stack(random_rows([150] * 2, FEATURES, seed=seed)) for seed in (0, 1))
    ours = make()
    ours.build(x.shape)
    ours.set_weights(
        port_checkpoint.ported(ours, {n: w.detach().numpy() for n, w in weights.items()})
    )

    their_x, our_x = torch.tensor(x, requires_grad=True), tf.constant(x)
    their_y = theirs(their_x)
    their_y.backward(torch.tensor(dy))
    with tf.GradientTape() as tape:
        tape.watch(our_x)
        our_y = form(ours)(our_x)
    results = [our_y, *tape.gradient(our_y, [our_x, *ours.trainable_weights], tf.constant(dy))]
    gradients = port_checkpoint.ported(ours, {n: w.grad.numpy() for n, w in weights.items()})
    expected = [their_y.detach().numpy(), their_x.grad.numpy(), *gradients]
    for actual, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 0, 5e-5 * np.abs(wanted).max())


def test_the_example_of_porting():
    pytest.importorskip("torch"), pytest.importorskip("transformers")
    assert port_checkpoint.main() < 1e-5


def test_the_low_rank_recurrence_is_rwkv_7_of_keras_hub():
    package = importlib.util.find_spec("keras_hub") or pytest.skip("keras-hub is not installed")
    # One file of it, as the whole of 0.32 does not import beside Keras 3.16.
    peer = runpy.run_path(Path(package.origin).parent / "src/models/rwkv7/rwkv7_layer.py")
    random = np.random.default_rng(0)
    shapes = [(2, 20, 3, 4)] * 6 + [(2, 3, 4, 4)]
    inputs = [tf.constant(random.normal(0, 0.3, shape), tf.float32) for shape in shapes]

    def theirs(r, w, k, v, a, b, state):
        """Their state is (V, K)."""
        y, state = peer["rnn_generalized_delta_rule"](
            r, w, k, v, a, b, keras.ops.swapaxes(state, 2, 3)
        )
        return tf.concat([y, tf.transpose(state, [0, 3, 1, 2])], 1) ** 2

    def ours(r, w, k, v, a, b, state):
        y, state = tf_ops.matrix_recurrence(
            r, k, v, -tf.exp(w), low_rank=(a, b), initial_state=state
        )
        return tf.concat([y, tf.transpose(state, [0, 2, 1, 3])], 1) ** 2

    assert_close(ours(*inputs), theirs(*inputs))
    for actual, wanted in zip(gradient(ours, *inputs), gradient(theirs, *inputs), strict=True):
        assert_close(actual, wanted)
