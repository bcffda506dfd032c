"""`model.fit` through the layers, on Keras's JAX backend."""

import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

import keras_layers as kl

LENGTHS, WORDS, UNITS, RATE = np.array([9, 0, 4, 12, 1, 7]), 7, 8, 0.2
IS_REAL = np.arange(LENGTHS.max()) < LENGTHS[:, None]
# Word 0 is padding. A step's tag is the word before it, so a model must remember that.
TEXT = np.random.default_rng(0).integers(1, WORDS, IS_REAL.shape) * IS_REAL
TAGS = np.pad(TEXT, [(0, 0), (1, 0)])[:, :-1]


def as_stock_layers_do() -> None:
    """A masked tagger of fused cells follows the loss curve of Keras's own RNNs."""
    layers = keras.layers

    def both(lstm: Any, gru: Any) -> keras.Model:
        return _tagger(lambda x: layers.concatenate([layers.Bidirectional(lstm)(x), gru(x)]))

    model = both(*(kl.RaggedScan(cell(UNITS)) for cell in (layers.LSTMCell, layers.GRUCell)))
    with warnings.catch_warnings(action="ignore"):  # These drop the mask, so weights stand for it.
        peer = both(*(rnn(UNITS, return_sequences=True) for rnn in (layers.LSTM, layers.GRU)))
        peer.set_weights(model.get_weights())
        peer.compile(keras.optimizers.SGD(RATE), "sparse_categorical_crossentropy")
        expected = _losses(peer, TEXT, TAGS, IS_REAL / IS_REAL.mean())
    _assert_same_descent(_losses(model, TEXT, TAGS), expected)


def alike_on_padded_and_packed_rows() -> None:
    """The other families. Padding uses the rows' lengths, and packing the segment ids."""

    def mix(x: Any, **ids: Any) -> Any:
        x = kl.ChannelMask(indices=slice(None, None, -1))(x)
        mixers = [kl.Mamba(4), kl.Mamba2(4, head_size=4), kl.GatedDeltaNet(2, 4)]
        layers = [kl.CumMax(), kl.MinGRU(UNITS, return_sequences=True), *mixers]
        return keras.layers.concatenate([layer(x, **ids) for layer in layers])

    padded, packed = _tagger(mix), _tagger(mix, takes_ids=True)
    packed.set_weights(padded.get_weights())
    ids, text, tags = (x[None] for x in (IS_REAL.nonzero()[0], TEXT[IS_REAL], TAGS[IS_REAL]))
    _assert_same_descent(_losses(padded, TEXT, TAGS), _losses(packed, [text, ids], tags))


def through_a_crf_and_ctc() -> None:
    """They follow the loss curves of a softmax, if there are no moves, and of Keras's own CTC."""
    words = TEXT[[0, 3], :9]

    def losses(loss: Any, y: Any, *head: Any) -> list[float]:
        keras.utils.set_random_seed(0)
        layers = [keras.Input((None,), dtype="int32"), keras.layers.Embedding(WORDS, WORDS), *head]
        model = keras.Sequential(layers)
        model.compile(keras.optimizers.SGD(RATE), loss)
        return _losses(model, words, y)

    softmax = keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="sum")
    crf = losses(kl.CRFLoss(reduction="sum"), words, kl.CRF(trainable=False))
    _assert_same_descent(crf, losses(softmax, words))
    _assert_same_descent(losses(kl.CTCLoss(), words[:, :4]), losses("ctc", words[:, :4]))


def _tagger(body: Callable[..., Any], takes_ids: bool = False) -> keras.Model:
    keras.utils.set_random_seed(0)
    words, ids = (keras.Input((None,), dtype="int32") for _ in range(2))
    x = keras.layers.Embedding(WORDS, UNITS, "random_normal", mask_zero=not takes_ids)(words)
    x = body(x, segment_ids=ids) if takes_ids else body(x)
    model = keras.Model(
        [words, ids] if takes_ids else words, keras.layers.Dense(WORDS, "softmax")(x)
    )
    model.compile(keras.optimizers.SGD(RATE), kl.RaggedLoss("sparse_categorical_crossentropy"))
    return model


def _losses(model: keras.Model, x: Any, y: Any, weights: Any = None) -> list[float]:
    fitted = model.fit(x, y, sample_weight=weights, epochs=10, shuffle=False, verbose=0)
    return list(fitted.history["loss"])


def _assert_same_descent(losses: list[float], expected: list[float]) -> None:
    np.testing.assert_allclose(losses, expected, 1e-3)
    assert losses[-1] < 0.98 * losses[0], losses
