"""Under XLA, a wrapped loss or metric is right on a padded batch, or raises."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
from tests import modes
from tests.support import assert_close, gradient, masked, needs_native_build

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore:You are passing weight")]

RANDOM = np.random.default_rng(0)
MASK = np.array([[0, 1, 1, 0], [0, 0, 0, 0], [1, 0, 1, 1]], bool)
LABELS = np.array([2, 0, 1, 2, 0], "float32")
SCORES = RANDOM.dirichlet([2, 2, 2], 5).astype("float32")
WEIGHTS = np.float32([1, 3, 2, 1, 2])

ABSTRACT = {"Loss", "Metric", "MeanMetricWrapper", "Reduction"}
NOT_OF_STEPS = {"CTC", "Mean", "Sum"}
TAKE_LABELS = ("Sparse", "IoU", "MeanIoU", "Circle", "CategoricalGeneralized")
UNWEIGHTED = {"BinaryIoU", "Dice", "Tversky"}
ARGUMENTS = {
    "num_classes": 3,
    "target_class_ids": [0, 1],
    "sparse_y_pred": False,
    "k": 2,
    **dict.fromkeys(["precision", "recall", "sensitivity", "specificity"], 0.5),
}


def classes(module):
    found = dict(inspect.getmembers(module, inspect.isclass))
    return sorted(set(found) - ABSTRACT - NOT_OF_STEPS)


def make(kind):
    parameters = inspect.signature(kind).parameters
    return kind(**{name: value for name, value in ARGUMENTS.items() if name in parameters})


def padded(steps):
    batch = np.full(MASK.shape + steps.shape[1:], np.nan, "float32")
    batch[MASK] = steps
    return batch


def steps_for(name):
    targets = LABELS if name.startswith(TAKE_LABELS) else np.float32(LABELS[:, None] == [0, 1, 2])
    return [targets, SCORES] + [WEIGHTS] * (name not in UNWEIGHTED)


@pytest.mark.parametrize("name", classes(keras.losses))
def test_every_stock_loss_gives_what_it_gives_on_the_real_steps(name):
    stock = make(getattr(keras.losses, name))
    wrapped = kl.RaggedLoss(stock)

    def ours(mask, targets, scores, *weights):
        def loss(scores):
            return wrapped(targets, masked(scores, mask), *weights)

        return loss(scores), gradient(loss, scores)

    def alone(scores):
        targets, _, *weights = map(tf.constant, steps_for(name))
        return stock(targets, scores, *weights)

    value, slope = modes.xla(ours)(MASK, *map(padded, steps_for(name)))
    assert_close(value, alone(tf.constant(SCORES)), 1e-4)
    assert_close(slope, np.nan_to_num(padded(gradient(alone, tf.constant(SCORES)).numpy())), 1e-4)


@pytest.mark.parametrize("name", classes(keras.metrics))
def test_so_does_every_stock_metric(name):
    kind = getattr(keras.metrics, name)
    wrapped = kl.RaggedMetric(make(kind))
    ours = modes.xla(lambda mask, t, y, *weights: wrapped(t, masked(y, mask), *weights))
    assert_close(ours(MASK, *map(padded, steps_for(name))), make(kind)(*steps_for(name)))


def mean_error(objective, targets, mask=MASK):
    scores = np.float32(np.where(MASK, 1, np.nan))
    return modes.xla(lambda t, y, mask: objective(t, masked(y, mask)))(targets, scores, mask)


def rolled_error(t, y):
    """Of single steps, with ops that XLA gets wrong on a batch whose size varies."""
    return tf.reduce_sum(tf.concat([tf.roll(y, 1, -1), y], -1)[:, :4] ** 2, -1) * tf.reshape(
        t, [-1]
    )


@pytest.mark.parametrize("mask", [MASK, np.zeros_like(MASK)], ids=["some steps", "none"])
def test_any_function_of_single_steps_is_right(mask):
    loss, metric = kl.RaggedLoss(rolled_error), kl.RaggedMetric(rolled_error)

    def ours(mask, t, y, w):
        slope = gradient(lambda y: loss(t, masked(y, mask), w), y)
        return loss(t, masked(y, mask), w), slope, metric(t, masked(y, mask), w)

    value, slope, measured = modes.xla(ours)(mask, *map(padded, (LABELS, SCORES, WEIGHTS)))
    factors = (LABELS * WEIGHTS)[:, None] * [2, 1, 1] * mask.any()
    assert_close(value, (factors * SCORES**2).sum() / 5)
    assert_close(slope, np.nan_to_num(padded(2 * factors * SCORES / 5)))
    assert_close(measured, (factors * SCORES**2).sum() / WEIGHTS.sum())


@pytest.mark.parametrize("wrapper", [kl.RaggedLoss, kl.RaggedMetric])
def test_a_function_of_the_whole_batch_runs_unless_it_is_doubtful(wrapper):
    targets = padded(LABELS)
    assert_close(mean_error(wrapper(lambda t, y: tf.reduce_mean(abs(t - y))), targets), 4 / 5)
    with pytest.raises(ValueError, match=r"Roll.*jit_compile=False"):
        mean_error(wrapper(lambda t, y: tf.reduce_mean(tf.roll(t - y, 1, 0))), targets)


@needs_native_build
@pytest.mark.parametrize("wrapper", [kl.RaggedLoss, kl.RaggedMetric])
def test_ragged_targets_must_match(wrapper):
    def error(lengths):
        return mean_error(wrapper("mae"), tf.RaggedTensor.from_row_lengths(LABELS, lengths))

    assert_close(error([2, 0, 3]), 4 / 5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="same rows"):
        error([3, 0, 2])


def test_no_real_step_gives_zero():
    assert mean_error(kl.RaggedLoss("mae"), padded(LABELS), np.zeros_like(MASK)) == 0


def test_words_within_sentences_with_weights_for_rows_and_classes():
    mask = np.array([[[1, 1], [0, 1]], [[0, 0], [1, 0]]], bool)
    labels = np.where(mask, [[[0, 1], [0, 1]], [[0, 0], [1, 0]]], -7)
    loss = kl.RaggedLoss("sparse_categorical_crossentropy", class_weight={1: 3})
    run = modes.xla(lambda mask, y: loss(labels, masked(y, mask), tf.constant([1.0, 2])))
    assert_close(run(mask, tf.fill([2, 2, 2, 2], 0.5)), np.log(2) * (1 + 3 + 3 + 6) / 4)


def test_ignored_labels_among_the_real_steps_of_a_padded_batch():
    labels, metric = np.float32([2, -1, 1, -1, 1]), kl.RaggedMetric("accuracy")
    guesses = np.eye(3, dtype="float32")[[2, 0, 1, 2, 0]]
    run = modes.xla(lambda mask, t, y: metric(t, masked(y, mask)))
    assert_close(run(MASK, padded(labels), padded(guesses)), 2 / 3)
