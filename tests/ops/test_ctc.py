"""CTC's three functions, against the enumeration of paths and against other libraries."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_ops
from tests import ctc_reference as reference
from tests import modes
from tests.modes import in_modes
from tests.support import assert_close, needs_native_build

FUNCTIONS = [tf_ops.ctc_loss, tf_ops.ctc_align, tf_ops.ctc_decode]


def all_results(labels, logits, splits, cotangents, blank=0):
    with tf.GradientTape() as tape:
        tape.watch(logits)
        rows = tf.RaggedTensor.from_row_splits(logits, splits, validate=False)
        loss = tf_ops.ctc_loss(labels, rows, blank=blank)
    gradient = tape.gradient(loss, logits, cotangents)
    return reference.Results(loss, gradient, tf_ops.ctc_align(labels, rows, blank=blank).values)


def results(run, labels, logits, lengths, dtype="float64", cotangents=None):
    cotangents = np.ones(len(lengths)) if cotangents is None else cotangents
    splits = tf.constant(np.cumsum([0, *lengths]))
    labels = tf.constant(reference.padded(labels))
    return run(labels, tf.constant(logits, dtype), splits, tf.constant(cotangents, dtype))


def check(run, method, labels, logits, lengths, dtype="float64", tolerance=1e-10, blank=0):
    cotangents = np.linspace(-1, 2, len(lengths))
    loss, gradient, path = reference.of_rows(method, labels, logits, lengths, blank)
    expected = loss, gradient * np.repeat(cotangents, lengths)[:, None], path
    found = results(run, labels, logits, lengths, dtype, cotangents)
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, tolerance, tolerance, equal_nan=False)


@in_modes(*modes.ALL)
def test_values_and_gradients_are_those_of_all_paths(mode):
    """Some rows are empty, and some too short for their labels."""
    random, lengths = np.random.default_rng(0), [6, 0, 0, 1, 5, 2, 4]
    run = mode(lambda *given: all_results(*given, blank=-2))
    for size, forbids in itertools.product([0, 1, 700], [False, True]):
        drawn = reference.draw(random, lengths, [3, 0, 1, 1, 0, 3, 3], 3, size, forbids, blank=-2)
        check(run, reference.by_enumeration, *drawn, lengths, blank=-2)


def test_the_two_references_agree():
    random, lengths = np.random.default_rng(1), [6, 0, 0, 1, 5, 2, 6, 6]
    for size in (0, 1, 50):
        drawn = reference.draw(random, lengths, [3, 0, 1, 1, 0, 3, 2, 4], 3, size, forbids=True)
        methods = reference.by_enumeration, reference.by_recursion
        for pair in zip(*(reference.of_rows(m, *drawn, lengths) for m in methods), strict=True):
            np.testing.assert_allclose(*pair, 1e-12, 1e-12)


@in_modes("eager", "portable")
@pytest.mark.parametrize(
    ("classes", "lengths", "counts"),
    [(1, [3], [0]), (2, [9, 8], [5, 5]), (700, [5, 3], [2, 3]), (4, [50], [33]), (3, [], [])],
)
def test_any_number_of_classes_steps_and_labels(mode, classes, lengths, counts):
    drawn = reference.draw(np.random.default_rng(2), lengths, counts, classes, 300)
    check(mode(all_results), reference.by_recursion, *drawn, np.int64(lengths), "float32", 2e-6)


@needs_native_build
@pytest.mark.parametrize("size", [2, pytest.param(400, marks=pytest.mark.thorough)])
def test_a_long_row_keeps_its_digits(size):
    """The paths that matter are then thousands of powers of ten below the best so far."""
    drawn = reference.draw(np.random.default_rng(3), [100_000], [12], 4, size)
    check(all_results, reference.by_recursion, *drawn, [100_000], "float32", 1e-4)


@in_modes("eager", "portable")
def test_a_sure_row_has_no_loss_however_large_its_logits(mode):
    logits = 900 + 60 * np.eye(3)[[1, 1, 0, 1, 2] * 4]
    found = results(mode(all_results), [[1, 1, 2] * 4], logits, [20], "float32")
    assert 0 <= found.loss[0] < 1e-20 and np.abs(found.gradient).max() < 1e-20


@in_modes("eager", "portable", "emulated_gpu")
@pytest.mark.parametrize("step", [[0, 0, np.nan], [0, np.inf, 0], [-np.inf] * 3])
def test_a_fault_shows_in_its_row_and_stays_there(mode, step):
    """Even in a class that no path takes."""
    lengths, labels = [3, 4, 3], [[2], [1], [1, 2]]
    logits = np.random.default_rng(4).normal(size=(10, 3))
    clean = results(mode(all_results), labels, logits, lengths)
    logits[4] = step
    dirty = results(mode(all_results), labels, logits, lengths)
    assert np.isnan(dirty.loss[1]) and np.isnan(dirty.gradient[4]).all()
    assert (dirty.path.numpy()[3:7] == -1).all()
    for before, after, row in zip(clean, dirty, [1, range(3, 7), range(3, 7)], strict=True):
        np.testing.assert_array_equal(np.delete(before, row, 0), np.delete(after, row, 0))


@in_modes("eager", "graph", "portable")
def test_the_gradient_has_derivatives(mode):
    """Along a random direction, against the reference's differences."""
    random, lengths, labels = np.random.default_rng(5), [4, 0, 1, 3], [[1, 1], [], [1, 2], [2]]
    logits, direction = random.normal(size=(2, 8, 3))

    def second(labels, logits, *others):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            value = tf.reduce_sum(tf.sin(all_results(labels, logits, *others).gradient))
        return tape.gradient(value, logits)

    def moved(step):
        found = reference.of_rows(
            reference.by_enumeration, labels, logits + step * direction, lengths
        )
        return np.sin(found.gradient).sum()

    found = results(mode(second), labels, logits, lengths)
    assert_close(np.vdot(found, direction), (moved(1e-6) - moved(-1e-6)) / 2e-6, 1e-7)


def test_forward_mode_agrees():
    logits, tangent = np.random.default_rng(6).normal(size=(2, 1, 4, 3))
    with tf.autodiff.ForwardAccumulator(x := tf.constant(logits), tf.constant(tangent)) as tangents:
        loss = tf_ops.ctc_loss([[2, 1]], x)
    expected = reference.by_enumeration([2, 1], logits[0], 0).gradient
    assert_close(tangents.jvp(loss), [np.vdot(expected, tangent)], 1e-10)


@in_modes("eager", "graph", "xla")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_ragged_labels_and_dense_16_bit_logits(mode, dtype):
    labels, logits = reference.draw(np.random.default_rng(7), [4] * 3, [2, 0, 1], 3)
    expected = reference.of_rows(reference.by_enumeration, labels, logits, [4] * 3)
    given = tf.ragged.constant(labels, tf.int32), tf.cast(logits.reshape(3, 4, 3), dtype)
    loss, path = mode(lambda *given: [function(*given) for function in FUNCTIONS[:2]])(*given)
    assert (loss.dtype, path.dtype) == (tf.float32, tf.int64)
    assert_close(loss, expected.loss)
    np.testing.assert_array_equal(path, expected.path.reshape(3, 4))


@in_modes("eager", "graph", "xla")
@pytest.mark.parametrize("blank", [0, -1])
def test_decoding_merges_repeats_within_a_row(mode, blank):
    rows = [[1, 1, 0, 1, 2], [], [2, 2], [2, 0, 0], [0], [1]]
    logits = tf.one_hot(tf.ragged.constant(rows), 3)
    decoded = mode(lambda x: tf_ops.ctc_decode(x, blank=blank))(logits)
    assert decoded.to_list() == [reference.spelling(row, blank % 3) for row in rows]


@needs_native_build
@pytest.mark.thorough
def test_under_xla_data_may_decide_the_rows_and_the_width():
    def run(labels, logits, rows, columns):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            labels = tf.boolean_mask(tf.boolean_mask(labels, rows), columns, axis=1)
            total = tf.reduce_sum(tf_ops.ctc_loss(labels, tf.boolean_mask(logits, rows)))
        return total, tf.convert_to_tensor(tape.gradient(total, logits))[::2]

    labels, logits = reference.draw(np.random.default_rng(8), [4] * 3, [3] * 3, 3)
    kept, logits = [True, False, True], logits.reshape(3, 4, 3)
    chosen = np.array(labels)[::2, ::2], logits[::2].reshape(8, 3)
    expected = reference.of_rows(reference.by_enumeration, *chosen, [4, 4])
    total, gradient = modes.xla(run)(*map(tf.constant, [labels, logits, kept, kept]))
    assert_close(total, expected.loss.sum())
    assert_close(gradient, expected.gradient.reshape(2, 4, 3))


BAD_VALUES = [
    ({"labels": [[1, 3], [1, 1]]}, r"`labels` must be classes of the logits.*\b3\b"),
    ({"labels": [[1, -2], [1, 1]]}, "`labels` must be classes of the logits.*-2"),
    ({"labels": [[1, 2], [1, 0]]}, "must not hold the blank"),
    ({"blank": -1}, "must not hold the blank"),
    ({"labels": [[1, 2], [-1, 1]]}, "must not go on after its padding"),
    ({"labels": [[1, 2]]}, r"`labels` must have shape \(batch, labels\)"),
    ({"blank": 3}, "`blank` must be one of the classes"),
    ({"blank": -4}, "`blank` must be one of the classes"),
]


@in_modes("eager", "graph", "portable")
@pytest.mark.parametrize(("changes", "message"), BAD_VALUES)
def test_bad_labels_raise(mode, changes, message):
    given = {"labels": [[1, 2], [2, -1]], "blank": 0} | changes
    for function in FUNCTIONS[:2]:
        run = mode(lambda *operands, f=function: f(*operands, blank=given["blank"]))
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
            run(tf.constant(given["labels"]), tf.zeros([2, 4, 3]))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"logits": tf.zeros([4, 3])}, ValueError, r"`logits` must have shape \(batch, time, cl"),
        ({"labels": [1, 2]}, ValueError, r"`labels` must have shape \(batch, labels\)"),
        ({"labels": tf.ragged.constant([[1]] * 3)}, ValueError, "`labels` must have shape"),
        ({"labels": [[1.0], [2.0]]}, TypeError, "`labels` must be integers"),
        ({"blank": 0.5}, TypeError, "`blank` must be an integer"),
    ],
)
def test_an_error_names_the_argument(changes, error, message):
    with pytest.raises(error, match=message):
        tf_ops.ctc_loss(**{"labels": [[1], [2]], "logits": tf.zeros([2, 4, 3])} | changes)


def test_tensorflow_agrees():
    lengths = [30, 17, 1]
    labels, logits = reference.draw(np.random.default_rng(9), lengths, [12, 5, 1], 6)
    labels, rows = tf.ragged.constant(labels), tf.RaggedTensor.from_row_lengths(logits, lengths)
    theirs = tf.nn.ctc_loss(labels.to_sparse(), rows.to_tensor(), None, lengths, False, None, 0)
    assert_close(tf_ops.ctc_loss(labels, rows), theirs)


@pytest.mark.thorough
def test_pytorch_agrees():
    torch, lengths, counts = pytest.importorskip("torch"), [200, 57, 1], [70, 20, 0]
    labels, logits = reference.draw(np.random.default_rng(10), lengths, counts, 6, 5)
    flat = torch.tensor(logits, requires_grad=True)
    logs = torch.nn.utils.rnn.pad_sequence(flat.log_softmax(1).split(lengths))
    targets = torch.tensor(reference.padded(labels))
    theirs = torch.nn.functional.ctc_loss(logs, targets, lengths, counts, reduction="none")
    ours = results(all_results, labels, logits, lengths)
    assert_close(ours.loss, theirs.detach().numpy(), 1e-10)
    assert_close(ours.gradient, torch.autograd.grad(theirs.sum(), flat)[0].numpy(), 1e-10)
