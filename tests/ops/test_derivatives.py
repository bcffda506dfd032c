"""Second derivatives, forward mode and Jacobians, over every kind of scan."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings

from tests import modes, reference
from tests.ops.cases import KINDS, Case, smooth_cases
from tests.support import assert_close, examples, flat, gradient

pytestmark = [pytest.mark.thorough, pytest.mark.parametrize("kind", KINDS)]


def test_second_derivatives(kind, main_mode):
    @settings(max_examples=examples(25 if main_mode is modes.eager else 5))
    @given(smooth_cases(kind, max_length=25))
    def check(case):
        inputs = case.inputs()
        (dy,), directions = case.noise([np.empty(case.shape)]), case.noise(inputs, seed=2)

        def run(inputs, dy, directions, boundaries):
            with tf.GradientTape() as outer:
                outer.watch([dy, *inputs])
                first = gradient(lambda *xs: case.apply(xs, boundaries), *inputs, dy=dy)
            zero = tf.UnconnectedGradients.ZERO
            return outer.gradient(tf.nest.flatten(first), [dy, *inputs], directions, zero)

        by_dy, *by_inputs = main_mode(run)(
            case.tensors(inputs), tf.constant(dy), case.tensors(directions), case.boundary_tensors()
        )
        assert_close(by_dy, tangent(case, inputs, directions), 1e-6)
        # The Hessian is symmetric, so this product is the gradient's change along the directions.
        wanted = reference.directional_derivative(
            lambda *xs: case.expected_gradients(dy, *xs), inputs, directions
        )
        for actual, expected in zip(by_inputs, wanted, strict=True):
            assert_close(actual, expected, 1e-6)

    check()


def test_forward_over_reverse_gives_hessian_products(kind):
    case = Case(kind, tf.float64, (6, 2), 0, False, False, {}, True, seed=5)
    inputs, directions = case.inputs(), case.noise(case.inputs())
    wanted = reference.directional_derivative(
        lambda *xs: case.expected_gradients(np.ones(case.shape), *xs), inputs, directions
    )
    for wrap in (modes.eager, tf.function):
        tensors = case.tensors(inputs)
        with tf.autodiff.ForwardAccumulator(tensors, case.tensors(directions)) as accumulator:
            first = wrap(lambda *xs: gradient(lambda *xs: case.apply(xs, {}), *xs))(*tensors)
        for actual, expected in zip(
            accumulator.jvp(tf.nest.flatten(first), "zero"), wanted, strict=True
        ):
            assert_close(actual, expected, 1e-6)


def tangent(case, inputs, directions):
    return reference.directional_derivative(
        lambda *xs: np.nan_to_num(case.expected(*xs)), inputs, directions
    )


@pytest.mark.parametrize("form", [modes.eager, modes.portable], ids=["native", "portable"])
@pytest.mark.parametrize(
    ("inner", "outer"),
    [(modes.eager, modes.eager), (modes.eager, modes.graph), (tf.function, modes.eager)],
    ids=["eager", "in_a_function", "around_a_function"],
)
def test_forward_mode(kind, form, inner, outer):
    def run(case, inputs, directions, boundaries):
        with tf.autodiff.ForwardAccumulator(inputs, directions) as accumulator:
            y = inner(lambda *arguments: case.apply(*arguments))(inputs, boundaries)
        return accumulator.jvp(y, unconnected_gradients="zero")

    @settings(max_examples=examples(20 if form is inner is outer else 3))
    @given(smooth_cases(kind, max_length=20))
    def check(case):
        inputs = case.inputs()
        directions = case.noise(inputs)
        tensors = case.tensors(inputs), case.tensors(directions), case.boundary_tensors()
        actual = outer(form(functools.partial(run, case)))(*tensors)
        assert_close(actual, tangent(case, inputs, directions), 1e-6)

    check()


@pytest.mark.parametrize(
    "boundaries",
    [{}, {"segment_ids": np.array([4, 4, 1, 1, 1])}, {"row_splits": np.array([0, 2, 2, 5])}],
    ids=list,
)
def test_jacobian_and_vectorized_map(kind, boundaries):
    case = Case(kind, tf.float64, (5, 2), 0, False, True, boundaries, True, seed=3)
    inputs = case.inputs()
    tensors = case.tensors(inputs)
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        y = case.apply(tensors, case.boundary_tensors())
    jacobians = tape.jacobian(y, tensors)
    for index in np.ndindex(*case.shape):
        unit = np.zeros(case.shape)
        unit[index] = 1
        for jacobian, wanted in zip(jacobians, case.expected_gradients(unit, *inputs), strict=True):
            assert_close(jacobian[index], wanted, 1e-11)

    def mapped(batch):
        one = lambda x: case.apply([x, *tensors[1:]], case.boundary_tensors())  # noqa: E731
        return tf.vectorized_map(one, batch, fallback_to_while_loop=False)

    batch = tf.stack([tensors[0], 0.5 * tensors[0]])
    items = [[x, *inputs[1:]] for x in flat(batch)]
    assert_close(mapped(batch), [case.expected(*item) for item in items], 1e-11)
    wanted = [case.expected_gradients(np.ones(case.shape), *item)[0] for item in items]
    assert_close(gradient(mapped, batch), wanted, 1e-11)
    assert_close(modes.graph(lambda x: gradient(mapped, x))(batch), wanted, 1e-11)
