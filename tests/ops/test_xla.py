import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import modes, reference
from tests.ops.cases import KINDS, Case
from tests.support import assert_close, assert_equal, gradient, needs_native_build, run_python


@pytest.mark.thorough
def test_works_when_imported_after_tensorflow_has_run():
    printed = run_python("""
        import tensorflow as tf
        tf.function(lambda x: x + 1, jit_compile=True)(tf.ones(2) * 2)
        import tf_ops
        print(tf.function(tf_ops.cummax, jit_compile=True)(tf.constant([1, 3, 2])).numpy())
    """)
    assert printed.strip() == "[1 3 3]"


@pytest.mark.thorough
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("source", [None, "segment_ids", "row_splits", "dynamic_lines"])
@pytest.mark.parametrize(
    ("kind", "form"),
    [*((kind, modes.eager) for kind in [*KINDS, "broadcast"]), ("recurrence", modes.portable)],
)
def test_bounded_dynamic_dimensions(kind, form, source, reverse):
    keep = np.array([1, 0, 1, 1, 0, 1, 0], bool)
    boundaries = {"segment_ids": np.array([0, 0, 1, 1]), "row_splits": np.array([0, 1, 1, 4])}
    boundaries = {name: value for name, value in boundaries.items() if name == source}
    axis, recurs = int(source == "dynamic_lines"), kind == "recurrence"
    case = Case(
        kind, tf.float64, (4, 3), axis, reverse and not recurs, reverse, boundaries, True, 0
    )
    if kind == "broadcast":
        case = dataclasses.replace(case, kind="recurrence", exclusive=False, gate_shape=(3,))
    inputs = case.inputs()

    def with_gaps(array):
        """The array inside a larger one, and the mask that takes it out again."""
        mask = keep[4 - len(array) :]
        larger = np.full(
            (len(mask), *array.shape[1:]), np.nan if array.dtype.kind == "f" else 99, array.dtype
        )
        larger[mask] = array
        return tf.constant(larger), tf.constant(mask)

    def run(inputs, boundaries):
        inputs = [tf.boolean_mask(*pair) for pair in inputs]
        boundaries = {name: tf.boolean_mask(*pair) for name, pair in boundaries.items()}
        forward = lambda *xs: case.apply(xs, boundaries)  # noqa: E731
        return [forward(*inputs), *tf.nest.flatten(gradient(forward, *inputs, dy=inputs[-2]))]

    def whole(array):
        return tf.constant(array), tf.ones(3, tf.bool)

    padded = [(with_gaps if array.ndim == 2 else whole)(array) for array in inputs[:-1]]
    padded.append((with_gaps if source in ("row_splits", "dynamic_lines") else whole)(inputs[-1]))
    padded_boundaries = {name: with_gaps(value) for name, value in boundaries.items()}
    results = modes.xla(form(run))(padded, padded_boundaries)
    expected = [case.expected(*inputs), *case.expected_gradients(inputs[-2], *inputs)]
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(actual, wanted, 1e-11)


@pytest.mark.parametrize("axis", [0, 1])
def test_selection_with_a_bounded_dynamic_dimension(axis):
    def run(x, keep):
        x = tf.boolean_mask(x, keep)
        select = lambda x: tf_ops.select_channels(x, [-1, 0, -1], axis)  # noqa: E731
        return select(x), gradient(select, x)

    x = np.arange(8.0).reshape(4, 2)
    y, dx = modes.xla(run)(tf.constant(x), tf.constant([False, True, True, False]))
    assert_equal(y, np.take(x[1:3], [-1, 0, -1], axis))
    assert_equal(dx, [[1, 2], [1, 2]] if axis else [[1, 1], [2, 2]])


@pytest.mark.parametrize("mode", [modes.graph, modes.xla, modes.portable_graph])
def test_inside_cond_and_while_loop(mode):
    def forward(x, flag):
        def body(i, y):
            return i + 1, tf.cond(flag, lambda: tf_ops.cumprod(y), lambda: tf_ops.cumsum(y))

        return tf.while_loop(lambda i, _: i < 2, body, (0, x), maximum_iterations=2)[1]

    x = np.array([0.5, -1.5, 2.0, 1.0])
    run = mode(lambda x, flag: (forward(x, flag), gradient(lambda x: forward(x, flag), x)))
    for flag, name in [(True, "prod"), (False, "sum")]:
        twice = lambda x, name=name: reference.scan(name, reference.scan(name, x))  # noqa: E731
        y, dx = run(tf.constant(x), tf.constant(flag))
        assert_close(y, twice(x))
        assert_close(dx, reference.finite_differences(lambda x, f=twice: f(x).sum(), x))


def test_a_transposed_operand_is_laid_out_for_the_kernel():
    x = np.arange(24.0).reshape(2, 3, 4)
    y = modes.xla(lambda x: tf.transpose(tf_ops.cumsum(tf.transpose(x), 1)))(tf.constant(x))
    assert_equal(y, x.cumsum(1))


def gated(a, keep_gates, b, keep_steps):
    """Both sizes depend on data."""
    with tf.GradientTape() as tape:
        tape.watch([a, b])
        kept = tf.boolean_mask(a, keep_gates), tf.boolean_mask(b, keep_steps)
        h = tf_ops.linear_recurrence(*kept, 0)
    return h, *map(tf.convert_to_tensor, tape.gradient(h, [a, b]))


GATES, ONES, STEPS = tf.constant([0.5, 9, 9, 2]), tf.ones(4), tf.constant([1, 1, 1, 0]) > 0


@pytest.mark.parametrize("form", [modes.eager, modes.portable])
def test_gates_along_an_axis_whose_size_depends_on_data(form):
    run = modes.xla(form(gated))
    h, da, db = run(GATES, tf.constant([1, 0, 0, 0]) > 0, ONES, STEPS)
    assert_close([h, da[:3], db[:3]], [[1, 1.5, 1.75], [3, 0, 0], [1.75, 1.5, 1]])
    h, da, _ = run(GATES, tf.constant([1, 0, 1, 1]) > 0, ONES, STEPS)
    assert_close([h, da[1:]], [[1, 10, 21], [0, 3, 10]])


@needs_native_build
@pytest.mark.parametrize("form", [modes.eager, modes.portable])
def test_such_gates_of_another_size_are_refused(form):
    with pytest.raises(tf.errors.InvalidArgumentError, match="must broadcast"):
        modes.xla(form(gated))(GATES, tf.constant([1, 1, 0, 0]) > 0, ONES, STEPS)


def rows_of(splits):
    return tf.RaggedTensor.from_row_splits(tf.ones(4), splits, validate=False)


def with_heads(beta):
    ones = tf.ones([2, 3, 1, 1])
    return tf_ops.delta_rule(ones, ones, ones, beta)[0]


CHECKED = {
    "same rows": (
        lambda splits: tf_ops.linear_recurrence(rows_of(splits), rows_of([0, 1, 4]), 1).values,
        [0, 1, 4],
        [0, 2, 4],
        "rows of `b`",
    ),
    "portable row splits": (
        modes.portable(lambda splits: tf_ops.cumsum(rows_of(splits), 1).values),
        [0, 1, 4],
        [0, 1, 3],
        "row_splits must",
    ),
    "a size of 1": (with_heads, np.ones((2, 3, 1), "f"), np.ones((2, 3, 1), "f")[:, :1], "beta"),
}


@needs_native_build
@pytest.mark.parametrize("name", CHECKED)
def test_a_check_still_raises(name):
    fn, good, bad, rule = CHECKED[name]
    run = modes.graph(fn, jit_compile=True)
    assert_close(run(tf.constant(np.array(good))), fn(tf.constant(np.array(good))))
    with pytest.raises(tf.errors.InvalidArgumentError, match=rule):
        run(tf.constant(np.array(bad)))
