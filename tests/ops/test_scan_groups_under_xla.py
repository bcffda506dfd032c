"""Under XLA, any step of `scan_groups` is right or refused. Eager mode is the judge."""

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes
from tests.ops import stock_steps
from tests.support import (
    TENSORFLOW_SERIES,
    assert_close,
    assert_equal,
    needs_native_build,
    op_types,
)

pytestmark = pytest.mark.thorough

X = tf.constant(np.random.default_rng(0).normal(size=(10, 3)), tf.float32)
CARRY, SPLITS = tf.constant([0.3, -0.5, 0.8]), tf.constant([0, 3, 4, 8, 10])
OTHER_STEPS = (
    stock_steps.ALONG_THE_STEPS
    | stock_steps.INDEXING
    | stock_steps.SHAPING
    | stock_steps.CONTROL_FLOW
    | stock_steps.PRODUCTS
)
REDUCING = stock_steps.REDUCING | (stock_steps.PRODUCTS if TENSORFLOW_SERIES >= (2, 22) else {})


def checksum(result):
    """Changes with any value, with any extra entry, and with the order of the first axis."""
    ordered = tf_ops.cumsum(result) if result.shape.rank else result
    return tf.reduce_sum(tf.sin(result + 1)) + tf.reduce_sum(tf.sin(ordered / 4))


def with_gradients(steps):
    def step(h, group):
        y = tf.stack([checksum(one(group, h)) for one in steps])
        return h + 0.1 * tf.sin(y[0]), y

    def run(x, h, splits):
        with tf.GradientTape() as tape:
            tape.watch([x, h])
            _, ys = tf_ops.scan_groups(
                step, h, tf.RaggedTensor.from_row_splits(x, splits, validate=False)
            )
        return [ys, *tape.gradient(ys, [x, h], unconnected_gradients="zero")]

    return run


def assert_same_under_xla(run, *arguments):
    for actual, expected in zip(modes.xla(run)(*arguments), run(*arguments), strict=True):
        assert_close(actual, expected, 3e-4)


@needs_native_build  # A portable checksum would make every step unroll.
@pytest.mark.filterwarnings("error:.*scan_groups")
@pytest.mark.parametrize(
    ("steps", "splits"),
    [(stock_steps.ELEMENTWISE, [0, 3, 3, 4, 10]), (REDUCING, SPLITS), (stock_steps.OURS, SPLITS)],
    ids=["elementwise", "reducing", "ours"],
)
def test_arithmetic_is_right_as_a_loop(steps, splits):
    assert_same_under_xla(with_gradients(steps.values()), X, CARRY, tf.constant(splits))


@needs_native_build
@pytest.mark.filterwarnings("ignore:`scan_groups` is unrolled")
@pytest.mark.parametrize("name", OTHER_STEPS)
def test_any_other_step_is_right_as_a_loop_or_unrolled(name):
    run = with_gradients([OTHER_STEPS[name]])
    if name == "sort" and TENSORFLOW_SERIES < (2, 21):
        with pytest.raises(ValueError, match="a sort"):
            modes.xla(run)(X, CARRY, SPLITS)
    else:
        assert_same_under_xla(run, X, CARRY, SPLITS)


GROUPS = tf.ragged.constant([[1.0, 2, 3], [4], [5, 6]])


def outputs_of(step):
    return lambda groups: tf_ops.scan_groups(lambda h, g: (h, step(g)), None, groups)[1]


@pytest.mark.parametrize("step", [lambda g: g[-1], lambda g: tf.reduce_sum(g[-1:])])
def test_the_last_of_each_group(step):
    with pytest.warns(RuntimeWarning, match="unrolled.*StridedSlice"):
        assert_equal(modes.xla(outputs_of(step))(GROUPS), [3, 4, 6])


@pytest.mark.filterwarnings("error:.*scan_groups")
def test_constant_groups_are_unrolled_without_a_word():
    scan = outputs_of(lambda g: tf.roll(g, 1, 0)[0])
    compiled = modes.xla(lambda values: scan(GROUPS.with_values(values)))
    assert_equal(compiled(GROUPS.values), [3, 4, 6])
    assert not any("While" in op for op in op_types(compiled.get_concrete_function(GROUPS.values)))


@pytest.mark.parametrize("step", [lambda g: g[-1], lambda g: tf.reduce_sum(g * tf.roll(g, 1, 0))])
def test_with_an_unknown_number_of_groups_a_doubtful_step_is_refused(step):
    with pytest.raises(ValueError, match=r"jit_compile=False.*applies (Roll|StridedSlice)"):
        modes.graph(outputs_of(step), jit_compile=True)(GROUPS)
