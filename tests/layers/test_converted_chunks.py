"""The chunks in LiteRT and ONNX, at the sizes that the converters have got wrong."""

import keras
import numpy as np
import pytest

import keras_layers as kl
from tests.layers.runtimes import Converted, Exported
from tests.layers.test_deployment import assert_same
from tests.support import ragged, random_rows

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize(("length", "way"), [(None, Converted), (1, Exported)])
def test_long_rows_single_steps_and_single_keys(length, way, tmp_path):
    x = keras.Input((length, 2), ragged=length is None)
    keys = 2 if length else 1
    model = keras.Model(x, kl.GatedDeltaNet(1, keys, value_size=2, return_state=True)(x))
    rows = random_rows([1, 1] if length else [70, 0, 3, 40], 2)
    rows[0][len(rows[0]) // 2] = np.nan
    data = np.stack(rows) if length else ragged(rows)
    model(data)
    converted = way(model, tmp_path)
    assert_same(converted.litert, model, data)
    assert_same(converted.onnx, model, data)
