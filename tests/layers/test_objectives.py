"""RaggedLoss and RaggedMetric on the inputs that are easiest to get silently wrong."""

from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.autograph.impl import api as autograph

import keras_layers as kl
from tests import modes
from tests.support import assert_close, masked, ragged

L = keras.layers
ONES = ragged([np.ones((3, 1)), np.ones((1, 1))])
LABELS = tf.ragged.constant([[0, 1, 1], [2]])
SPARSE_LOSS = "sparse_categorical_crossentropy"
MODES = pytest.mark.parametrize("mode", [modes.eager, tf.function, modes.xla])


@pytest.mark.parametrize("shape", [(), (2,), (2, 1), (2, 1, 1), (2, 3), (2, 3, 1)], ids=str)
def test_weights_of_one_change_nothing_in_any_shape(shape):
    assert kl.RaggedLoss("mse")(ONES, 0 * ONES, tf.ones(shape)) == 1
    assert kl.RaggedMetric("mse")(ONES, 0 * ONES, tf.ones(shape)) == 1


def test_weights_apply_to_each_value_of_a_loss_or_are_refused():
    y, weights = tf.ones([1, 2, 2]), tf.constant([[[1.0, 3], [5, 7]]])
    assert kl.RaggedLoss(lambda t, p: (t - p) ** 2)(y, 0 * y, weights) == 4
    with pytest.raises(ValueError, match="weights must broadcast"):
        kl.RaggedLoss("mse")(y, 0 * y, weights)


@pytest.mark.parametrize("loss", [lambda t, p: tf.reduce_mean((t - p) ** 2), keras.losses.Dice()])
def test_a_scalar_loss_is_taken_as_the_mean_and_cannot_be_weighted(loss):
    assert_close(kl.RaggedLoss(loss)(ONES, 0 * ONES), 1)
    assert kl.RaggedLoss(loss)(ONES[:, :0], ONES[:, :0]) == 0
    with pytest.raises(ValueError, match="one value per step"):
        kl.RaggedLoss(loss)(ONES, ONES, tf.ones(2))


@MODES
@pytest.mark.parametrize(
    ("wrapper", "module"),
    [
        (kl.RaggedLoss, keras.losses),
        (kl.RaggedMetric, keras.metrics),
        (kl.RaggedMetric, keras.losses),
    ],
)
def test_ignored_labels_are_not_steps(mode, wrapper, module):
    labels = tf.ragged.constant([[0, -1, -1], [-1]])
    objective = wrapper(module.SparseCategoricalCrossentropy(ignore_class=-1))
    predictions = labels.with_values(tf.fill([4, 2], 0.5))
    assert_close(mode(lambda y: objective(labels, y))(predictions), np.log(2))


@MODES
@pytest.mark.parametrize(
    ("make", "ignored"),
    [
        (lambda: kl.RaggedMetric("accuracy"), -1),
        (lambda: kl.RaggedMetric("sparse_categorical_accuracy"), -100),
        (lambda: kl.RaggedMetric(keras.metrics.SparseTopKCategoricalAccuracy(1)), -1),
        (lambda: kl.RaggedMetric("accuracy", ignore_class=2), 2),
        (lambda: kl.RaggedMetric(keras.metrics.MeanIoU(2, sparse_y_pred=False), ignore_class=9), 9),
    ],
)
def test_a_perfect_score_stays_so_beside_ignored_labels(mode, make, ignored):
    labels, metric = tf.ragged.constant([[1, ignored], [ignored, 0]]), make()
    metric = kl.RaggedMetric.from_config(metric.get_config())
    predictions = labels.with_values(tf.one_hot([1, 0, 1, 0], 2))
    assert_close(mode(lambda y: metric(labels, y))(predictions), 1)


@pytest.mark.parametrize("weights", [None, [2.0]])
def test_a_step_may_have_several_labels(weights):
    labels = tf.constant([[[1, -1], [0, 1]]])
    predictions = tf.one_hot([[[1, 1], [0, 0]]], 2)
    assert_close(kl.RaggedMetric("accuracy")(labels, predictions, weights), 2 / 3)
    bits = tf.constant([[[1, 0], [-1, -1], [1, 1]]])
    assert_close(kl.RaggedMetric("binary_accuracy")(bits, tf.ones([1, 3, 2]), weights), 3 / 4)


def test_a_metric_of_the_users_own_loads_by_its_name(tmp_path):
    def gap(y_true, y_pred):
        return y_true - y_pred

    model = keras.Sequential([keras.Input((None, 1), ragged=True), kl.CumSum()])
    model.compile("sgd", kl.RaggedLoss("mse"), metrics=[kl.RaggedMetric(gap)])
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras", custom_objects={"gap": gap})
    assert loaded.evaluate(ONES, ONES, verbose=0, return_dict=True)["gap"] == -(0 + 1 + 2 + 0) / 4


HEADS = {
    "stock": lambda activation: [L.Activation(activation)],
    "per_step": lambda activation: [kl.PerStep(L.Activation(activation))],
    "unpadded": lambda activation: [L.Activation(activation), kl.ToRagged()],
    "padded": lambda activation: [
        kl.ToRagged(),
        kl.PerStep(L.Activation(activation)),
        kl.ToPadded(),
    ],
    "bare": lambda activation: [kl.ToRagged(), L.Activation(activation)],
    "bare_then_padded": lambda activation: [kl.ToRagged(), L.Activation(activation), kl.ToPadded()],
    "convolution": lambda activation: [
        kl.CausalConv1D(1, activation=activation, kernel_initializer="ones")
    ],
}


@pytest.mark.thorough
@MODES
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    ("activation", "loss", "logits", "slope"),
    [
        ("softmax", "sparse_categorical_crossentropy", [20.0, 0], [1, -1]),
        ("sigmoid", "binary_crossentropy", [-20.0], [-1]),
    ],
)
def test_the_worst_miss_keeps_its_loss_and_gradient(
    mode, policy, head, activation, loss, logits, slope
):
    keras.config.set_dtype_policy(policy)
    layers = HEADS[head](activation)

    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = masked(x, [[True, False]])
            for layer in layers:
                y = layer(y)
            value = kl.RaggedLoss(loss)(tf.ragged.constant([[1]]), y)
        return value, tape.gradient(value, x)[0, 0]

    value, gradient = mode(run)(tf.constant([[logits, logits]]))
    assert_close(value, 20)
    assert_close(gradient, slope)


@pytest.mark.parametrize("mode", [modes.eager, tf.function])
@pytest.mark.parametrize("step_shape", [(), (1,), (2,)])
def test_a_softmax_over_the_steps_has_no_logits_for_a_loss(step_shape, mode):
    x = tf.RaggedTensor.from_row_lengths(tf.ones([6, *step_shape]), [3, 3])
    loss = mode(lambda x: kl.RaggedLoss("binary_crossentropy")(x, L.Softmax(axis=1)(x)))
    assert_close(loss(x), np.log(3))


@pytest.mark.parametrize("ragged_rank", [1, 2])
def test_so_does_one_after_a_bare_softmax_in_fit(ragged_rank):
    model = keras.Sequential([keras.Input((None, 2), ragged=True), L.Softmax()])
    model.compile("sgd", kl.RaggedLoss(SPARSE_LOSS))
    logits = tf.ragged.constant([[[10.0, -10]]], ragged_rank=ragged_rank)
    assert_close(model.evaluate(logits, tf.ragged.constant([[1]]), verbose=0), 20)


@pytest.mark.parametrize("mask", [[[0, 1, 1], [0, 0, 1]], [[1, 0, 1], [0, 1, 0]]], ids=str)
def test_ragged_targets_meet_the_real_steps_of_masked_predictions(mask):
    targets, predictions = tf.ragged.constant([[1.0, 2], [3]]), np.full((2, 3), np.nan)
    predictions[np.array(mask, bool)] = [1, 2, 3]
    assert kl.RaggedLoss("mse")(targets, masked(predictions, mask)) == 0
    assert kl.RaggedLoss("mse")(masked(predictions, mask), targets) == 0


def test_ragged_targets_may_include_masked_steps_but_not_lack_real_ones():
    predictions = masked([[1.0, np.nan, 3]], [[1, 0, 1]])
    assert kl.RaggedLoss("mse")(tf.ragged.constant([[1.0, 9, 3]]), predictions) == 0
    with pytest.raises(tf.errors.InvalidArgumentError, match="same rows"):
        kl.RaggedLoss("mse")(tf.ragged.constant([[1.0]]), predictions)


def test_ragged_targets_end_a_row_that_is_padded_at_the_end():
    predictions = masked([[1.0, 2, np.nan], [5, np.nan, np.nan]], [[1, 1, 1], [1, 1, 0]])
    assert kl.RaggedLoss("mae")(tf.ragged.constant([[1.0, 2], [2]]), predictions) == 1


@MODES
@pytest.mark.parametrize(
    "weights", [[[9, 1, 2], [9, 9, 3]], [[1, 2], [3, 9]], [[1, 2, 9, 9], [3, 9, 9, 9]]], ids=str
)
def test_weights_are_padded_like_the_predictions_or_else_at_the_end(mode, weights):
    def run(weights):
        predictions = masked(tf.zeros([2, 3]), [[0, 1, 1], [0, 0, 1]])
        return kl.RaggedLoss("mae")(tf.ragged.constant([[1.0, 10], [100]]), predictions, weights)

    assert_close(mode(run)(tf.constant(weights, tf.float32)), 321 / 3)


def test_the_mask_of_padded_targets_hides_no_padded_prediction():
    assert kl.RaggedLoss("mae")(masked([[1.0, 3]], [[1, 0]]), tf.zeros([1, 2])) == 2


@pytest.mark.parametrize("pads_targets", [False, True])
@pytest.mark.parametrize("pads_predictions", [False, True])
def test_words_within_sentences_are_steps(pads_targets, pads_predictions):
    targets = tf.ragged.constant([[[1.0, 2], [3]], [[4]]])
    predictions = 0 * targets[..., None]
    if pads_predictions:
        predictions = masked(predictions.to_tensor(np.nan), (targets > 0).to_tensor())
    loss = kl.RaggedLoss("mae")(
        targets.to_tensor() if pads_targets else targets, predictions, [1.0, 2]
    )
    assert_close(loss, (1 + 2 + 3 + 8) / 4)


@pytest.mark.parametrize("class_weight", [{0: 2, 1: 5}, [2, 5, 1]], ids=str)
@pytest.mark.parametrize("is_one_hot", [False, True])
def test_class_weights_apply_to_each_step_and_are_saved(class_weight, is_one_hot, tmp_path):
    labels = tf.one_hot(LABELS, 3) if is_one_hot else LABELS
    name = "sparse_" * (not is_one_hot) + "categorical_crossentropy"
    model = keras.Sequential([keras.Input((None, 3), ragged=True), kl.PerStep(L.Softmax())])
    model.compile("sgd", kl.RaggedLoss(name, class_weight=class_weight))
    model.save(tmp_path / "model.keras")
    loaded, x = (
        keras.saving.load_model(tmp_path / "model.keras"),
        LABELS.with_values(tf.zeros([4, 3])),
    )
    loss = loaded.evaluate(x, labels, sample_weight=np.float32([1, 3]))
    assert_close(loss, np.log(3) * (2 + 5 + 5 + 3) / 4)


@pytest.mark.parametrize("method", ["fit", "train_on_batch"])
def test_keras_own_class_weight_is_refused_but_not_weights_of_rows(method):
    model = keras.Sequential([keras.Input((3, 2)), L.Dense(3, "softmax")])
    model.compile("sgd", kl.RaggedLoss("sparse_categorical_crossentropy"))
    x, y = np.ones((2, 3, 2)), np.array([[0, 1, 1], [2, 0, 0]])
    with pytest.raises(ValueError, match=r"RaggedLoss\(loss, class_weight="):
        getattr(model, method)(x, y, class_weight={1: 10})
    getattr(model, method)(x, y, sample_weight=np.ones(2))


def on_unknown_width(objective, targets, predictions, jit_compile):
    """As `evaluate` traces the targets of `tf.ragged.constant`."""
    spec = tf.RaggedTensorSpec([None] * 3, tf.float32, ragged_rank=2)
    run = tf.function(lambda t: objective(t, predictions), [spec], jit_compile=jit_compile)
    return run(tf.ragged.constant(targets, tf.float32))


SPARSE, ONE_HOT = [[[1], [2]], [[0]]], [[[0, 1, 0], [0, 0, 1]], [[1, 0, 0]]]
GUESSES = 0.2 + 0.4 * tf.ragged.constant(ONE_HOT, tf.float32, ragged_rank=1)
LOG = -np.log(0.6)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
    ("make", "targets", "expected"),
    [
        (lambda: kl.RaggedMetric("accuracy"), SPARSE, 1),
        (lambda: kl.RaggedMetric("accuracy"), ONE_HOT, 1),
        (lambda: kl.RaggedLoss("sparse_categorical_crossentropy"), SPARSE, LOG),
        (lambda: kl.RaggedLoss(SPARSE_LOSS, class_weight={2: 4}), SPARSE, LOG * (1 + 4 + 1) / 3),
        (lambda: kl.RaggedLoss("categorical_crossentropy", class_weight={2: 4}), ONE_HOT, 2 * LOG),
        (lambda: kl.RaggedLoss("mae"), ONE_HOT, (0.4 + 0.2 + 0.2) / 3),
    ],
)
def test_targets_whose_last_axis_is_ragged(make, targets, expected, jit_compile):
    assert_close(on_unknown_width(make(), targets, GUESSES, jit_compile), expected)


def test_such_targets_of_the_wrong_size_are_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="target must have size 1"):
        on_unknown_width(kl.RaggedLoss(SPARSE_LOSS), ONE_HOT, GUESSES, False)


def test_a_loss_that_overrides_its_own_call_gives_that_value():
    class Root(keras.losses.MeanSquaredError):
        def __call__(self, y_true, y_pred, sample_weight=None):
            return tf.sqrt(super().__call__(y_true, y_pred, sample_weight))

    loss, targets = kl.RaggedLoss(Root(reduction="sum")), ONES.with_values([[1.0], [1], [1], [5]])
    assert_close(loss(targets, 0 * ONES), np.sqrt((3 + 25) / 4))
    assert_close(loss(targets, 0 * ONES, tf.constant([2.0, 0])), np.sqrt(6 / 4))


def list_net(axis):
    return lambda t, y: -tf.reduce_sum(tf.nn.softmax(t, axis) * tf.nn.log_softmax(y, axis), -1)


class SmoothnessLoss(keras.losses.MeanSquaredError):
    def call(self, t, y):
        return tf.square(y[1:] - y[:-1])


LISTWISE = {
    "softmax over the steps": list_net(0),
    "softmax over a list": list_net(-1),
    "its mean": lambda t, y: tf.reduce_mean(list_net(-1)(t, y)),
    "stock": "categorical_crossentropy",
    "cosine": "cosine_similarity",
    "running": lambda t, y: tf.square(tf.cumsum(t - y)),
    "differences": SmoothnessLoss(),
    "their mean": lambda t, y: tf.reduce_mean(tf.square(y[1:] - y[:-1])),
}
ROWS = tf.ragged.constant([[1.0, 0], [], [1, 1, 0]])


@pytest.mark.parametrize("mode", [modes.eager, modes.graph])
@pytest.mark.parametrize("wrapper", [kl.RaggedLoss, kl.RaggedMetric])
@pytest.mark.parametrize("name", LISTWISE)
def test_a_listwise_function_is_refused(name, wrapper, mode):
    objective = wrapper(LISTWISE[name])
    with pytest.raises(ValueError, match="listwise"):
        mode(lambda t, y: objective(t, y))(ROWS, ROWS / 2)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (lambda t, y: tf.square(t - y), 0.15),
        (lambda t, y: tf.sqrt(tf.reduce_mean(tf.square(t - y))), 0.15**0.5),
        (lambda t, y: tf.nn.relu(abs(t - y) - 5), 0),
        (lambda t, y: abs(t - y) / tf.cast(tf.shape(y)[0], y.dtype), 0.06),
        (lambda t, y: np.abs(t.numpy() - y.numpy()), 0.3),
    ],
)
def test_other_functions_are_not(loss, expected):
    assert_close(kl.RaggedLoss(loss)(ROWS, ROWS / 2), expected)


def test_the_trial_uses_no_random_number_and_changes_no_variable():
    calls = tf.Variable(0)

    def noisy(t, y):
        calls.assign_add(1)
        return t * 0 + y * 0 + tf.random.uniform([])

    tf.random.set_seed(1)
    expected = tf.random.uniform([])
    tf.random.set_seed(1)
    assert_close(kl.RaggedLoss(noisy)(ROWS, ROWS), expected)
    assert calls == 1


def test_autograph_leaves_our_code_alone():
    """It would warn of syntax that it does not know."""
    loss, metric, layer = kl.RaggedLoss("mae"), kl.RaggedMetric("mae"), kl.CumSum()

    def step(y):
        metric.update_state(ONES, y)
        return loss(ONES, layer(y)), metric(ONES, y)

    with mock.patch.object(autograph, "_convert_actual", wraps=autograph._convert_actual) as spy:
        tf.function(step)(ONES)
    assert [arguments[0] for arguments, _ in spy.call_args_list] == [step]


def test_class_weights_of_binary_labels():
    labels = tf.ragged.constant([[0.0, 1.0], [1.0]])
    loss = kl.RaggedLoss("binary_crossentropy", class_weight={1: 4})
    assert_close(loss(labels, 0 * labels + 0.5), np.log(2) * 3)


@pytest.mark.parametrize("class_weight", [{-1: 1}, {"a": 1}, {0: np.nan}, {0.5: 1}, 3], ids=str)
def test_bad_class_weights_are_refused(class_weight):
    with pytest.raises(ValueError, match="`class_weight` must map"):
        kl.RaggedLoss("mse", class_weight=class_weight)


@pytest.mark.parametrize(
    ("metric", "name", "best"),
    [
        ("accuracy", "accuracy", max),
        ("mae", "mae", min),
        (keras.metrics.AUC(name="area"), "area", max),
    ],
)
def test_callbacks_know_which_way_a_metric_improves(metric, name, best):
    x = ragged([np.float32([[-1], [1]]), np.float32([[2]])])
    layer = kl.PerStep(L.Dense(1, "sigmoid", kernel_initializer=keras.initializers.Constant(-1)))
    model = keras.Sequential([keras.Input((None, 1), ragged=True), layer])
    model.compile(
        keras.optimizers.SGD(0.5),
        kl.RaggedLoss("binary_crossentropy"),
        metrics=[kl.RaggedMetric(metric)],
    )
    stopping, data = (
        keras.callbacks.EarlyStopping(f"val_{name}", patience=9),
        (x, tf.cast(x > 0, tf.float32)),
    )
    values = model.fit(*data, validation_data=data, epochs=5, callbacks=[stopping]).history[
        f"val_{name}"
    ]
    assert stopping.best == best(values) != values[0]


def test_targets_that_are_too_short_get_an_error_with_both_sizes():
    predictions = tf.ragged.constant([[1.0, 2, 3], [4]])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"^Targets.*\[3 1\].*shape \[2 2\]"):
        kl.RaggedLoss("mse")(tf.ones([2, 2]), predictions)
