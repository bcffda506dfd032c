"""CRF, CTCDecode, their losses and SpanF1 on JAX."""

import keras
import numpy as np
import pytest

from tests.decoding import *  # noqa: F403
from tests.decoding import Form, sgd_step, with_bias
from tests.layers.catalogue import FEATURES, HEADS
from tests.on_jax.support import assert_close, drawn


@pytest.fixture
def form():
    return Form


@pytest.mark.thorough
@pytest.mark.parametrize("name", HEADS)
def test_training_on_four_devices_is_the_same_as_on_one(name):
    def outcome():
        form, (layer, loss, metrics) = Form(), HEADS[name]()
        y = form.labels([[1], [], [2, 1], [1]]) if "CTC" in name else form.targets(np.ones(9))
        x = np.asarray(form.inputs(drawn(9, FEATURES)))
        return sgd_step(form.model(with_bias(), layer), loss, x, np.asarray(y), metrics)

    expected = outcome()
    with keras.distribution.DataParallel().scope():
        assert_close(outcome(), expected)
