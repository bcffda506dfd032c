"""Losses and metrics see the real steps alone, in and out of compiled steps."""

import functools

import jax
import keras
import numpy as np
import pytest

import keras_layers as kl
from tests.layers.catalogue import FEATURES, MaskNaN
from tests.on_jax.support import IS_REAL, assert_close, masked, steps

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(FEATURES, size=IS_REAL.shape)
SCORES = np.exp(steps()) / np.exp(steps()).sum(-1, keepdims=True)
ONE_HOT = np.where(IS_REAL[..., None], np.eye(FEATURES, dtype="float32")[LABELS], np.nan)
WEIGHTS = {
    "none": None,
    "rows": RANDOM.uniform(0.5, 2, 4).astype("float32"),
    "steps": np.where(IS_REAL, RANDOM.uniform(0.5, 2, (4, 6)), np.nan).astype("float32"),
}
METRICS = {
    "accuracy": keras.metrics.CategoricalAccuracy,
    "auc": keras.metrics.AUC,
    "f1": keras.metrics.F1Score,
    "iou": lambda: keras.metrics.OneHotMeanIoU(FEATURES),
    "precision": keras.metrics.Precision,
    "r2": keras.metrics.R2Score,
    "rmse": keras.metrics.RootMeanSquaredError,
}


def of_real_steps(weights):
    return None if weights is None else (np.ones((4, 6)) * weights.reshape(4, -1))[IS_REAL]


def scoring(**options):
    """A model that predicts its input, and whose training changes nothing."""
    scale = keras.layers.Dense(FEATURES, kernel_initializer="identity")
    model = keras.Sequential([keras.Input((None, FEATURES)), MaskNaN(), kl.PerStep(scale)])
    model.compile(keras.optimizers.SGD(0.0), **options)
    return model


@pytest.mark.parametrize("weights", WEIGHTS)
def test_the_loss_and_its_gradient(weights):
    loss, given = kl.RaggedLoss("sparse_categorical_crossentropy"), WEIGHTS[weights]
    value, gradient = jax.jit(
        jax.value_and_grad(lambda p: loss(LABELS, masked(p, IS_REAL), given))
    )(SCORES)
    factors = (1 if given is None else of_real_steps(given)) * np.ones(IS_REAL.sum())
    hits, scores = ONE_HOT[IS_REAL], SCORES[IS_REAL]
    assert_close(value, np.mean(factors * -np.log((hits * scores).sum(-1))))
    expected = np.zeros_like(SCORES)  # Keras divides the scores by their sum.
    expected[IS_REAL] = factors[:, None] * (1 - hits / scores) / len(factors)
    assert_close(gradient, expected)


@pytest.mark.parametrize("weights", ["none", "steps"])
def test_metrics_in_fit_and_evaluate(weights):
    """`fit` hands its metrics the predictions without their mask."""
    metrics = [kl.RaggedMetric(make(), name=name) for name, make in METRICS.items()]
    model = scoring(loss=kl.RaggedLoss("mse"), weighted_metrics=metrics)
    expected = {
        name: make()(ONE_HOT[IS_REAL], SCORES[IS_REAL], of_real_steps(WEIGHTS[weights]))
        for name, make in METRICS.items()
    }
    data = {"x": SCORES, "y": ONE_HOT, "sample_weight": WEIGHTS[weights], "batch_size": 1}
    fitted = {name: last for name, (last,) in model.fit(**data).history.items()}
    for logs in (fitted, model.evaluate(**data, return_dict=True)):
        assert np.isfinite(logs.pop("loss"))
        assert_close(logs, expected)


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_train_step_of_the_users_own_keeps_the_mask_or_raises(is_inside):
    class OwnStep(keras.Model):
        def __init__(self):
            super().__init__()
            self.masking = MaskNaN()

        def call(self, x):
            return self.masking(x)

        def train_step(self, state, data):
            x, y, weights = data
            if is_inside:
                return {"mae": jax.jit(lambda x: self.loss(y, self(x), weights))(x)}, state
            return {"mae": self.loss(y, jax.jit(lambda x: self(x))(x), weights)}, state

    model = OwnStep()
    model.compile("sgd", kl.RaggedLoss("mae"))
    step = functools.partial(model.train_on_batch, SCORES, ONE_HOT, np.ones(4), return_dict=True)
    if is_inside:
        assert_close(step()["mae"], np.abs(SCORES - ONE_HOT)[IS_REAL].mean())
    else:
        with pytest.raises(ValueError, match="lost their mask"):
            step()


def test_a_batch_with_no_real_step_has_no_loss():
    loss = kl.RaggedLoss(lambda y_true, y_pred: y_true[:, 0] / y_pred[:, 0])
    run = jax.jit(jax.value_and_grad(lambda p: loss(ONE_HOT, masked(p, IS_REAL & False))))
    assert_close(run(SCORES), (0, np.zeros_like(SCORES)))


def test_class_weights_and_ignored_labels():
    inner = keras.losses.SparseCategoricalCrossentropy(ignore_class=2)
    loss = kl.RaggedLoss(inner, class_weight={0: 3})
    counts = IS_REAL & (LABELS != 2)
    losses = -np.log((ONE_HOT * SCORES).sum(-1)) * np.where(LABELS == 0, 3, 1)
    assert_close(jax.jit(lambda p: loss(LABELS, masked(p, IS_REAL)))(SCORES), losses[counts].mean())
    with pytest.raises(ValueError, match="would weigh whole rows"):
        scoring(loss=loss).fit(SCORES, LABELS, class_weight={0: 3})


def test_a_loss_of_the_whole_batch_needs_an_uncompiled_step():
    loss = kl.RaggedLoss(keras.losses.Dice())
    with pytest.raises(ValueError, match="Pass `jit_compile=False`"):
        scoring(loss=loss).fit(SCORES, ONE_HOT)
    hits, scores = ONE_HOT[IS_REAL], SCORES[IS_REAL]
    expected = 1 - 2 * np.sum(hits * scores) / np.sum(hits + scores)
    history = scoring(loss=loss, jit_compile=False).fit(SCORES, ONE_HOT).history
    assert_close(history["loss"], expected)


def test_so_does_a_metric_that_ignores_its_weights():
    class Largest(keras.metrics.Sum):
        def update_state(self, y_true, y_pred, sample_weight=None):
            super().update_state(keras.ops.max(y_pred, -1))

    def model(**options):
        return scoring(
            loss=kl.RaggedLoss("mse"), metrics=[kl.RaggedMetric(Largest(name="top"))], **options
        )

    with pytest.raises(ValueError, match="Pass `jit_compile=False`"):
        model().evaluate(SCORES, ONE_HOT)
    history = model(jit_compile=False).fit(SCORES, ONE_HOT).history
    assert_close(history["top"], SCORES[IS_REAL].max(-1).sum())


def test_a_listwise_function_is_refused():
    loss = kl.RaggedLoss(lambda y_true, y_pred: (y_true - keras.ops.cumsum(y_pred, 0))[:, 0])
    with pytest.raises(ValueError, match="listwise"):
        jax.jit(lambda p: loss(ONE_HOT, masked(p, IS_REAL)))(SCORES)


def test_targets_of_other_rows_are_refused():
    with pytest.raises(ValueError, match="same rows as the predictions"):
        kl.RaggedLoss("mse")(ONE_HOT[:, :5], masked(SCORES, IS_REAL))
