"""Values and gradients against the float64 loops, over every kind of scan."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import modes, reference
from tests.ops.cases import KINDS, TOLERANCE, Case, cases, sharing_a_graph, smooth_cases
from tests.support import assert_close, examples, gradient

pytestmark = pytest.mark.parametrize("kind", KINDS)


def check_values_and_gradients(mode, *alike):
    @mode
    def run(inputs, dy, boundaries):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = alike[0].apply(inputs, boundaries)
        return [y, *tape.gradient(y, inputs, dy)]

    for case in alike:
        inputs = case.inputs()
        (dy,) = case.noise([np.empty(case.shape)])
        results = run(case.tensors(inputs), *case.tensors([dy]), case.boundary_tensors())
        expected = [case.expected(*inputs), *case.expected_gradients(dy, *inputs)]
        for actual, wanted in zip(results, expected, strict=True):
            assert isinstance(actual, tf.Tensor)
            assert actual.dtype == case.dtype
            assert_close(actual, wanted, TOLERANCE[case.dtype])


def test_rows_in_every_mode(kind, every_mode):
    boundaries = {"row_splits": np.array([0, 2, 2, 9])}
    check_values_and_gradients(
        every_mode, Case(kind, tf.float32, (9, 3), 0, False, True, boundaries, False, 0)
    )


def test_values_and_gradients_in_every_mode(kind, mode):
    graphs, cases_of_each = {
        modes.eager: (50, 1),
        modes.portable: (25, 1),
        modes.portable_graph: (4, 3),
        modes.portable_xla: (3, 2),
    }.get(mode, (10, 1))

    @settings(max_examples=examples(graphs))
    @given(sharing_a_graph(cases(kind), cases_of_each))
    def check(alike):
        check_values_and_gradients(mode, *alike)

    check()


@given(data=st.data())
def test_values_and_gradients_on_every_simd_target(kind, simd_target, data):
    check_values_and_gradients(modes.eager, data.draw(cases(kind, max_length=150)))


@settings(max_examples=examples(10))
@given(data=st.data())
def test_gradients_match_finite_differences(kind, data):
    case = data.draw(smooth_cases(kind, max_length=6))
    inputs = case.inputs()
    (dy,) = case.noise([np.empty(case.shape)])
    dy = np.where(np.isfinite(case.expected(*inputs)), dy, 0)

    def loss(x, which):
        y = np.nan_to_num(case.expected(*inputs[:which], x, *inputs[which + 1 :]))
        return np.sum(np.conj(dy) * y).real

    actual = gradient(
        lambda *xs: case.apply(xs, case.boundary_tensors()),
        *case.tensors(inputs),
        dy=tf.constant(dy),
    )
    for which, found in enumerate(tf.nest.flatten(actual)):
        wanted = reference.finite_differences(functools.partial(loss, which=which), inputs[which])
        assert_close(found, wanted, 1e-6)
