"""From tokens or padded batches, through ragged layers, to a loss and a metric over real steps."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers as kl
from tests import modes
from tests.support import assert_close, assert_equal, flat, gradient, ragged, random_rows

PADDED = np.float32([[1, 2, 0], [0, 0, 0], [3, 0, 4]])


@pytest.mark.parametrize("lengths", [[2, 0, 3], [[2], [0], [3]], [2.0, 0.0, 3.0]], ids=str)
def test_to_ragged_by_lengths(lengths):
    assert kl.ToRagged()([PADDED, np.array(lengths)]).to_list() == [[1, 2], [], [3, 0, 4]]


def test_to_ragged_by_mask_and_back():
    x = kl.ToRagged()(keras.layers.Masking()(PADDED[..., None]))
    assert x.to_list() == [[[1], [2]], [], [[3], [4]]]
    y = kl.ToPadded()(x)
    assert_equal(y[..., 0], [[1, 2], [0, 0], [3, 4]])
    assert_equal(y._keras_mask, [[1, 1], [0, 0], [1, 1]])


@pytest.mark.parametrize("mode", [modes.eager, modes.graph])
@pytest.mark.parametrize("like", [[[7, 7], [], [7]], [[["a"], []], [], [["b", "c"]]]], ids=str)
def test_to_ragged_like_other_rows(like, mode):
    like = tf.ragged.constant(like, row_splits_dtype=tf.int32)
    y = mode(lambda *pair: kl.ToRagged()(list(pair)))(tf.constant(PADDED), like)
    assert (y.to_list(), y.row_splits.dtype) == ([[1, 2], [], [3]], tf.int32)


def test_like_undoes_to_padded_after_a_layer_that_drops_the_mask(tmp_path):
    inputs, rows = keras.Input((None, 2), ragged=True), random_rows([3, 1], 2)
    conv = keras.layers.Conv1D(2, 2, padding="same", activation="softmax")
    like = keras.layers.Activation("tanh")(inputs)  # It drops the ragged flag.
    model = keras.Model(inputs, kl.ToRagged()([conv(kl.ToPadded()(inputs)), like]))
    model.save(tmp_path / "model.keras")
    assert model.output.ragged
    expected = tf.concat([conv(row[None])[0] for row in rows], 0)
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        assert_close(each(ragged(rows)), expected)
        assert_close(each(rows[0][None]), expected[:3])
    assert_close(tf.nn.softmax(model(ragged(rows)).values._keras_logits), expected)


def test_a_dense_column_is_like_in_a_model_that_declares_it_so():
    tokens = keras.Input((None,), dtype="int32", ragged=True)
    model = keras.Model(tokens, kl.ToRagged()([kl.ToPadded()(tokens), tokens]))
    assert model(np.int32([[0]])).to_list() == [[0]]


def test_like_gives_its_mask_too():
    like = kl.PerStep(keras.layers.Embedding(3, 1, mask_zero=True))(
        tf.ragged.constant([[1, 0], [], [2]])
    )
    assert kl.ToRagged()([PADDED, like])._keras_mask.to_list() == [[True, False], [], [True]]


@pytest.mark.parametrize("like", [[[1, 1, 1, 1], [], []], [[1], [1]]], ids=str)
def test_rows_that_do_not_fit_are_refused(like):
    with pytest.raises(tf.errors.InvalidArgumentError, match="`like` must have as many rows"):
        kl.ToRagged()([PADDED, tf.ragged.constant(like)])


def test_a_dense_matrix_is_neither_lengths_nor_like():
    with pytest.raises(ValueError, match="`like` must be ragged"):
        kl.ToRagged()([PADDED, PADDED])


def test_conversions_have_dense_gradients():
    round_trip = lambda x: kl.ToPadded()(kl.ToRagged()([x, tf.constant([2, 0, 1])]))  # noqa: E731
    dx = gradient(round_trip, tf.constant(PADDED))
    assert isinstance(dx, tf.Tensor)
    assert_equal(dx, [[1, 1, 0], [0, 0, 0], [1, 0, 0]])


def test_float_lengths_survive_mixed_precision():
    x = kl.ToRagged(dtype="mixed_bfloat16")([np.ones((1, 400), "float32"), np.float32([301])])
    assert (x.dtype, x.row_lengths()) == (tf.bfloat16, [301])


@pytest.mark.parametrize("lengths", [[4, 0, 0], [-1, 0, 0], [1.5, 0, 0], [1, 1]], ids=str)
def test_bad_lengths_are_refused(lengths):
    with pytest.raises(tf.errors.InvalidArgumentError, match="whole number from 0"):
        kl.ToRagged()([PADDED, np.array(lengths)])


def test_a_stock_layer_sees_the_mask_of_to_padded():
    rows, gru = random_rows([3, 1], 2), keras.layers.GRU(2)
    model = keras.Sequential([keras.Input((None, 2), ragged=True), kl.ToPadded(), gru])
    assert_close(model.predict(ragged(rows)), tf.concat([gru(row[None]) for row in rows], 0))


def test_to_padded_takes_strings():
    assert kl.ToPadded()(tf.ragged.constant([["a", "b"], []])).numpy().tolist() == [
        [b"a", b"b"],
        [b"", b""],
    ]


TARGETS = tf.ragged.constant([[0, 2, 1], [], [1]])
SCORES = np.float32([[0.7, 0.2, 0.1], [0.5, 0.3, 0.2], [0.1, 0.8, 0.1], [0.3, 0.4, 0.3]])
LOSSES, HITS = -np.log([0.7, 0.2, 0.8, 0.4]), np.array([1, 0, 1, 1])


def masked(x):
    return kl.ToPadded()(x)


@pytest.mark.thorough
@pytest.mark.parametrize("mode", [modes.eager, tf.function])
@pytest.mark.parametrize("form_of_targets", [tf.identity, masked])
@pytest.mark.parametrize("form_of_scores", [tf.identity, masked])
@pytest.mark.parametrize(
    ("weights", "per_step"),
    [
        (None, [1, 1, 1, 1]),
        (np.float32([2, 9, 3]), [2, 2, 2, 3]),
        (tf.ragged.constant([[1.0, 2, 0], [], [4]]), [1, 2, 0, 4]),
    ],
    ids=["unweighted", "per_row", "per_step"],
)
def test_loss_and_metric_average_over_real_steps(
    mode, form_of_targets, form_of_scores, weights, per_step
):
    loss, metric = kl.RaggedLoss("sparse_categorical_crossentropy"), kl.RaggedMetric("accuracy")

    def run(targets, scores):
        targets, scores = form_of_targets(targets), form_of_scores(scores)
        metric.update_state(targets, scores, weights)
        return loss(targets, scores, weights)

    assert_close(mode(run)(TARGETS, TARGETS.with_values(SCORES)), np.mean(LOSSES * per_step))
    assert_close(metric.result(), np.average(HITS, weights=per_step))


@pytest.mark.parametrize(
    "inner",
    ["mse", keras.losses.MeanSquaredError(reduction="sum"), keras.losses.mean_squared_error],
)
@pytest.mark.parametrize("columns", [[], [1]])
def test_scalar_steps_with_any_form_of_loss(inner, columns):
    targets = tf.ragged.constant([[1.0, 2.0], [3.0]])
    predictions = targets.with_values(tf.zeros([3, *columns]))
    assert_close(kl.RaggedLoss(inner)(targets, predictions, np.float32([1, 2])), (1 + 4 + 18) / 3)


def test_no_steps_give_zero():
    nothing = ragged(random_rows([0, 0], 2))
    assert kl.RaggedLoss("mse")(nothing, nothing) == 0
    assert kl.RaggedMetric(keras.metrics.MeanAbsoluteError())(nothing, nothing) == 0


def test_mismatched_rows_are_refused():
    with pytest.raises(ValueError, match="same rows"):
        kl.RaggedLoss("mse")(
            tf.ragged.constant([[1.0, 2], [3]]), tf.ragged.constant([[1.0], [2, 3]])
        )
    with pytest.raises(tf.errors.InvalidArgumentError, match="same rows"):
        kl.RaggedLoss("mse")(tf.ones([2, 1]), tf.ragged.constant([[1.0], [2, 3]]))


@pytest.mark.thorough
@pytest.mark.parametrize("source", ["tensor", "ragged_batch", "padded"])
def test_a_tagger_trains_without_retracing_and_is_saved_with_its_objectives(source, tmp_path):
    random = np.random.default_rng(0)
    tokens = ragged([random.integers(1, 5, n) for n in random.integers(1, 12, 64)], tf.int32)
    tags, traces = tokens % 2, []

    class CountTraces(kl.CumSum):
        def call(self, inputs, mask=None):
            traces.append(not tf.executing_eagerly())
            return inputs

    is_padded = source == "padded"
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int32", ragged=not is_padded),
            keras.layers.Embedding(5, 4, mask_zero=True)
            if is_padded
            else kl.PerStep(keras.layers.Embedding(5, 4)),
            kl.ToRagged(),
            CountTraces(),
            kl.PerStep(keras.layers.Dense(2, "softmax")),
        ]
    )
    loss = kl.RaggedLoss(keras.losses.SparseCategoricalCrossentropy())
    model.compile(keras.optimizers.Adam(0.1), loss, metrics=[kl.RaggedMetric("accuracy")])
    data = {"x": tokens, "y": tags, "batch_size": 8, "sample_weight": np.ones(64)}
    if is_padded:
        data.update(x=tokens.to_tensor(), y=tags.to_tensor())
    elif source == "ragged_batch":
        rows = tf.data.Dataset.from_tensor_slices(tokens).map(lambda row: (row, row % 2))
        data = {"x": rows.ragged_batch(7)}
    assert model.fit(**data, epochs=3).history["accuracy"][-1] == 1
    assert 0 < sum(traces) <= 3

    model.save(tmp_path / "tagger.keras")
    loaded = keras.saving.load_model(
        tmp_path / "tagger.keras", custom_objects={"CountTraces": CountTraces}
    )
    assert_close(loaded.evaluate(**data), model.evaluate(**data))
    assert flat(model.predict(data["x"])).shape == (len(tokens.values), 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: kl.PerStep(keras.layers.Dense(2)),
        lambda: kl.RaggedScan(keras.layers.GRUCell(2)),
        lambda: kl.MinGRU(2),
        lambda: kl.WithPadding(keras.layers.Conv1D(2, 1)),
    ],
)
def test_a_model_that_cannot_know_its_features_says_how_to_tell_it(make):
    with pytest.raises(ValueError, match=r"ragged_rank=1.*Received: shape \(\w+, None, None\)"):
        keras.Sequential([make()]).predict(tf.ragged.constant([[[1.0, 2], [3, 4]], [[5, 6]]]))


RECURRENT = {
    "cell": lambda **options: kl.RaggedScan(keras.layers.GRUCell(3), **options),
    "min_gru": lambda **options: kl.MinGRU(3, True, **options),
    "mixer": lambda **options: kl.CausalConv1D(2, bias_initializer="ones", **options),
}


@pytest.mark.parametrize("merge_mode", ["concat", None])
@pytest.mark.parametrize("name", RECURRENT)
def test_bidirectional_passes_the_mask_on(name, merge_mode, tmp_path):
    x = inputs = keras.Input((None, 3))
    x = keras.layers.Masking()(x)
    for return_state in (False, True):
        layer = RECURRENT[name](return_state=return_state)
        x = tf.nest.flatten(keras.layers.Bidirectional(layer, merge_mode)(x))[merge_mode is None]
    model = keras.Model(inputs, kl.RaggedScan("mean", return_sequences=False)(x))
    model.save(tmp_path / "model.keras")
    row = np.random.default_rng(0).normal(size=(1, 2, 3))
    padded = np.pad(row, [(0, 0), (1, 5), (0, 0)])
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        assert_close(each(padded), model(row))


def test_or_raises_where_it_cannot():
    layer = keras.layers.Bidirectional(RECURRENT["cell"](stateful=True, return_state=True))
    layer(tf.ones([1, 2, 3]))
    with pytest.raises(ValueError, match="cannot pass a mask on"):
        layer(keras.layers.Masking()(tf.ones([1, 2, 3])))


@pytest.mark.parametrize("make", [lambda: kl.MinGRU(2, True), lambda: kl.Mamba(2)])
def test_bidirectional_passes_segment_ids_on_and_no_further(make, tmp_path):
    x, ids = keras.Input((5, 2)), keras.Input((5,), dtype="int64")
    packed, whole = (keras.layers.Bidirectional(make()) for _ in range(2))
    model = keras.Model([x, ids], [y := packed(x, segment_ids=ids), whole(y)])
    model.save(tmp_path / "m.keras")
    steps = np.float32(np.random.default_rng(0).normal(size=(1, 5, 2)))
    alone = tf.concat([packed(steps[:, :2]), packed(steps[:, 2:])], 1)
    for run in (model, modes.xla(keras.saving.load_model(tmp_path / "m.keras"))):
        first, second = run([tf.constant(steps), tf.constant([[0, 0, 1, 1, 1]], tf.int64)])
        assert_close(first, alone)
        assert_close(second, whole(alone))


def test_a_stock_layer_cannot_be_its_other_half():
    both = keras.layers.Bidirectional(
        kl.MinGRU(2), backward_layer=keras.layers.GRU(2, go_backwards=True)
    )
    with pytest.raises(ValueError, match="both layers"):
        both(tf.ones([1, 2, 1]), segment_ids=tf.constant([[0, 1]]))


def test_a_clone_of_bidirectional_passes_the_mask_on_too():
    both, pool = (
        keras.layers.Bidirectional(kl.RaggedScan("sum")),
        keras.layers.GlobalAveragePooling1D(),
    )
    model = keras.Sequential([keras.Input((None, 1)), keras.layers.Masking(), both, pool])
    assert_close(keras.models.clone_model(model)(np.float32([[[1], [2], [0], [0]]])), [[2, 2.5]])
