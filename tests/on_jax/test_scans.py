"""Scans and selection against float64 loops, in each type that JAX has."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keras_layers as kl
from gpu_check import jax_ops
from tests import reference
from tests.layers.catalogue import CUMULATIVE
from tests.on_jax.support import IDS, allowing, assert_close, drawn

X, DY, STATE = drawn(4, 6, 3), drawn(4, 6, 3, seed=1), drawn(4, 3, seed=2)
TOLERANCES = {"float32": 1e-5, "float64": 1e-12, "float16": 4e-3, "bfloat16": 3e-2}


with_gradients = jax.jit(jax_ops.with_gradients, static_argnums=0)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", CUMULATIVE)
def test_a_scan_with_a_state_and_ids(name, dtype):
    options = {"exclusive": name in ("sum", "max"), "reverse": name in ("sum", "prod")}
    with allowing(dtype):
        layer = kl.RaggedScan(name, dtype=dtype, **options)
        arrays = [jnp.asarray(x, dtype) for x in (DY, X, STATE)]
        results = with_gradients(lambda x, s: layer(x, initial_state=s, segment_ids=IDS), *arrays)
    dy, x, state = map(reference.wide, arrays)
    options |= {"axis": 1, "initial": state, "segment_ids": IDS}
    y, is_finite = reference.scan(name, x, **options), np.isfinite(results[0])
    assert {result.dtype.name for result in results} == {dtype}
    assert (is_finite == np.isfinite(y)).all()
    assert_close(np.asarray(results[0])[is_finite], y[is_finite], TOLERANCES[dtype])
    assert_close(results[1:], reference.scan_gradients(name, x, dy, **options), TOLERANCES[dtype])


@pytest.mark.parametrize("turn", [1, np.complex64(0.6 + 0.8j)], ids=["real", "complex"])
@pytest.mark.parametrize("gate_shape", [(4, 6, 3), (3,)], ids=["own_gates", "shared_gates"])
def test_the_recurrence(turn, gate_shape):
    dy, a, b, state = (x * turn for x in (DY, np.tanh(drawn(*gate_shape, seed=3)), X, STATE))
    layer = kl.LinearRecurrence(reverse=True)
    results = with_gradients(lambda a, b, s: layer([a, b], initial_state=s), dy, a, b, state)
    whole = np.broadcast_to(a, b.shape)
    da, *others = reference.recurrence_gradients(whole, b, dy, 1, True, state)
    da = da.reshape(-1, *gate_shape).sum(0)
    assert_close(results, [reference.recurrence(whole, b, 1, True, state), da, *others])


def test_a_complex_product():
    x, dy = X + 1j * DY, DY - 2j * X
    expected = reference.scan("prod", x, 1), reference.scan_gradient("prod", x, dy, 1)
    assert_close(with_gradients(kl.CumProd(), dy, x), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min"])
def test_integers_keep_their_type_and_wrap(name, dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (2, 9, 8), dtype)
    is_real = np.arange(9) % 4 != [[1], [3]]
    with allowing(dtype):
        y = jax.jit(CUMULATIVE[name]())(jnp.asarray(x, dtype), mask=is_real)
    for row, real, result in zip(x, is_real, np.asarray(y), strict=True):
        expected = reference.JOIN[name].accumulate(row[real], 0, dtype)
        np.testing.assert_array_equal(result[real], expected, strict=True)


def test_ids_that_differ_in_their_upper_half_alone():
    with allowing("int64"):
        ids = jnp.asarray(np.array([[5, 5, 1, 0, 1, 5]]) << 32, "int64")
        y = kl.CumSum()(np.ones((1, 6)), mask=np.arange(6)[None] != 3, segment_ids=ids)
    assert_close(np.delete(y, 3), np.array([1, 2, 1, 2, 1]))


def test_a_channel_that_is_selected_twice_gets_both_gradients():
    y, dx = with_gradients(kl.ChannelMask(indices=[2, 0, -1]), DY, X)
    assert_close(y, X[..., [2, 0, 2]])
    assert_close(dx, np.stack([DY[..., 1], 0 * DY[..., 1], DY[..., 0] + DY[..., 2]], -1))
