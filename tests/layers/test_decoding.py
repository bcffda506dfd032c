"""CRF, CTCDecode, their losses and SpanF1 on TensorFlow."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
import tf_ops
from tests import chain_reference
from tests.decoding import *  # noqa: F403
from tests.decoding import LENGTHS, Form, close, likelihoods
from tests.layers.catalogue import FEATURES, HEADS
from tests.support import needs_native_build


class UnderXla(Form):
    compiling = {"jit_compile": True}  # noqa: RUF012


class Ragged(Form):
    def inputs(self, steps):
        return tf.RaggedTensor.from_row_lengths(np.float32(steps), self.lengths)

    def targets(self, steps):
        return tf.RaggedTensor.from_row_lengths(np.int32(steps), self.lengths)

    def labels(self, rows):
        return tf.ragged.constant(rows)

    def masked(self, x):
        return x

    def steps(self, y):
        assert y.row_lengths().numpy().tolist() == list(self.lengths)
        return y.values

    def rows(self, labels):
        return labels.to_list()

    def model(self, *layers):
        return keras.Sequential([keras.Input((None, FEATURES), ragged=True), *layers])


@pytest.fixture(
    params=[Form, Ragged, pytest.param(UnderXla, marks=[pytest.mark.thorough, needs_native_build])]
)
def form(request):
    return request.param


@pytest.mark.parametrize(("of_scores", "of_tags"), [(Form, Ragged), (Ragged, "padded")])
@pytest.mark.parametrize("is_portable", [False, True])
def test_targets_need_not_have_the_form_of_the_scores(of_scores, of_tags, is_portable):
    scores, weights = chain_reference.draw(np.random.default_rng(0), sum(LENGTHS), FEATURES)
    tags, model = np.arange(9) % 4 - 1, of_scores().model(kl.CRF())
    model.set_weights(weights)
    targets = Ragged().targets(tags)
    targets = targets.to_tensor(99)[..., None] if of_tags == "padded" else targets
    with tf_ops.portable() if is_portable else tf.name_scope("native"):
        losses = kl.CRFLoss(reduction=None)(targets, model(of_scores().inputs(scores)))
    close(losses, likelihoods(scores, weights, tags, LENGTHS)[0])


@pytest.mark.parametrize("of_scores", [Form, Ragged])
def test_ragged_targets_with_other_rows_raise(of_scores):
    predictions = of_scores().model(kl.CRF())(of_scores().inputs(np.ones((9, FEATURES))))
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="the same rows"):
        kl.CRFLoss()(Ragged([3, 1, 4, 1]).targets(np.ones(9)), predictions)


def test_stock_ctc_raises_after_to_padded_but_the_model_still_predicts():
    model = Ragged().model(kl.ToPadded(), keras.layers.Dense(3))
    model.compile("sgd", keras.losses.CTC())
    x = Ragged().inputs(np.ones((9, FEATURES)))
    for run in (model.fit, model.evaluate, model.train_on_batch):
        with pytest.raises(ValueError, match=r"keras_layers\.CTCLoss"):
            run(x, np.ones((4, 1)))
    assert model.predict(x).shape == (4, 5, 3)


@pytest.mark.filterwarnings("ignore:.*destroy the mask")
@pytest.mark.parametrize(
    ("loss", "message"), [("ctc", "CTCLoss"), (kl.CTCLoss(), "drops the mask")]
)
def test_padding_is_followed_through_a_convolution_of_images(loss, message):
    layers = keras.layers
    as_image = [layers.Reshape((-1, FEATURES, 1)), layers.Conv2D(1, 1), layers.Reshape((-1, 3))]
    model = Ragged().model(kl.ToPadded(), *as_image)
    model.compile("sgd", loss)
    with pytest.raises(ValueError, match=message):
        model.evaluate(Ragged().inputs(np.ones((9, FEATURES))), np.ones((4, 1)))


@pytest.mark.parametrize("decodes", [False, True])
def test_ctc_refuses_probabilities(decodes):
    model = Ragged().model(
        kl.PerStep(keras.layers.Dense(3, "softmax")), *[kl.CTCDecode()] * decodes
    )
    with pytest.raises(ValueError, match="takes logits"):
        kl.CTCLoss()([[1]] * 4, model(Ragged().inputs(np.ones((9, FEATURES)))))


def test_ctc_need_not_know_the_classes_while_tracing():
    """As with the nested rows of `tf.ragged.constant`."""
    logits = tf.ragged.constant([[[0.0, 0.0]] * 2, [[0.0, 0.0]]])
    close(tf.function(kl.CTCLoss(-1))(np.array([[0], [-1]]), logits), -np.log(0.75 * 0.5) / 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="`blank` must"):
        tf.function(lambda x: kl.CTCDecode(2)(x))(logits)


def test_class_weights_raise():
    model = Form().model(kl.CRF())
    model.compile("sgd", kl.CRFLoss())
    with pytest.raises(ValueError, match="no class to weigh"):
        model.fit(np.ones((2, 2, FEATURES)), np.ones((2, 2)), class_weight={0: 1, 1: 2})


def test_callbacks_take_a_higher_span_f1_to_be_better():
    model, stop = Form().model(kl.CRF()), keras.callbacks.EarlyStopping("span_f1")
    model.compile("sgd", kl.CRFLoss(), metrics=[kl.SpanF1(["O", "B", "I"])], run_eagerly=True)
    model.fit(np.ones((2, 2, FEATURES)), np.ones((2, 2)), callbacks=[stop])
    assert stop.monitor_op(2, 1)


@pytest.mark.thorough
@pytest.mark.parametrize("name", HEADS)
def test_a_saved_model_gives_what_the_layer_does(name, tmp_path):
    model = Ragged().model(kl.PerStep(keras.layers.Dense(3)), HEADS[name]()[0])
    x = Ragged().inputs(np.random.default_rng(1).normal(size=(9, FEATURES)))
    kl.export_saved_model(model, tmp_path)
    loaded, expected = tf.saved_model.load(tmp_path), model(x)
    served = loaded.serve(x.values, x.row_splits)
    close(served["values"], expected.values)
    close(served["row_splits"], expected.row_splits)
