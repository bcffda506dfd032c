"""An export touches no file but a SavedModel's own, and says so if it has to guess."""

import os
import shutil
import stat
from unittest import mock

import keras
import pytest
import tensorflow as tf

import keras_layers as kl
from keras_layers._saving.folder import replacing_saved_model
from tests.support import assert_equal

gfile = tf.io.gfile


def export(layer, path):
    kl.export_saved_model(keras.Sequential([keras.Input((2,)), layer]), path)


def assert_serves(path, expected):
    assert_equal(tf.saved_model.load(str(path)).serve([[2.0, 3.0]]), [expected])


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_any_path_that_tensorflow_can_write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for layer, expected in [(kl.CumSum(), [2, 5]), (kl.CumProd(), [2, 6])]:
        export(layer, "ram://models/1")
        assert_serves("ram://models/1", expected)
    assert contents(tmp_path) == {}


def test_the_working_directory_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for layer in (kl.CumSum(), kl.CumProd()):
        export(layer, ".")
    assert "saved_model.pb" in os.listdir(".")
    assert_serves(".", [2, 6])


def test_the_users_files_and_permissions_stay(tmp_path):
    export(kl.CumSum(), tmp_path)
    mine = [
        tmp_path / name for name in ("assets/words.txt", "variables/notes", "assets.extra/warm")
    ]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    tmp_path.chmod(0o700)
    (tmp_path / "variables").chmod(0o750)
    names = set(contents(tmp_path))

    export(kl.CumProd(), tmp_path)
    assert_serves(tmp_path, [2, 6])
    assert set(contents(tmp_path)) == names
    assert {path.read_text() for path in mine} == {"mine"}
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, tmp_path / "variables")]
    assert modes == [0o700, 0o750]


def test_an_asset_replaces_only_the_old_models_own(tmp_path):
    words, path = tmp_path / "words.txt", tmp_path / "model"
    words.write_text("a\nb\n")
    model = keras.Sequential(
        [keras.Input((1,), dtype="string"), keras.layers.StringLookup(vocabulary=str(words))]
    )
    for _ in range(2):
        kl.export_saved_model(model, path)
    assert (path / "assets/words.txt").read_text() == "a\nb\n"
    export(kl.CumSum(), path)
    assert not (path / "assets/words.txt").exists()

    (path / "assets/words.txt").write_text("mine")
    before = contents(path)
    with pytest.raises(FileExistsError, match=r"overwrite assets/words\.txt"):
        kl.export_saved_model(model, path)
    assert contents(path) == before


@pytest.mark.parametrize("failing_move", range(10))
def test_a_failure_at_any_move_leaves_the_old_export_whole(failing_move, tmp_path):
    export(kl.CumSum(), tmp_path)
    before, rename = contents(tmp_path), tf.io.gfile.rename

    def rename_or_fail(*paths, **options):
        if moves.call_count == failing_move + 1:
            raise OSError("The disk is full.")
        rename(*paths, **options)

    with mock.patch.object(tf.io.gfile, "rename", side_effect=rename_or_fail) as moves:  # noqa: SIM117
        with pytest.raises(OSError, match="disk is full"):
            export(kl.CumProd(), tmp_path)
    assert contents(tmp_path) == before


class Killed(BaseException):
    pass


def export_until_killed(layer, path, last_move):
    """After that move, nothing more reaches the disk."""

    def alive(function):
        def call(*args, **kwargs):
            if rename.call_count > last_move:
                raise Killed
            return function(*args, **kwargs)

        return mock.Mock(side_effect=call)

    rename, remove, rmtree = map(alive, (gfile.rename, gfile.remove, gfile.rmtree))
    with mock.patch.multiple(gfile, rename=rename, remove=remove, rmtree=rmtree):  # noqa: SIM117
        with pytest.raises(Killed):
            export(layer, path)


@pytest.mark.parametrize(
    ("before", "last_move"),
    [("nothing", 1), *(("empty", n) for n in (1, 4)), ("model", 4), ("model", 9)],
)
def test_the_next_export_clears_up_after_one_that_was_killed(before, last_move, tmp_path):
    path = tmp_path / "1"
    if before == "empty":
        path.mkdir()
    elif before == "model":
        export(kl.CumSum(), path)
    export_until_killed(kl.CumMax(), path, last_move)
    if before == "model":  # Even an export that fails puts it back.
        with pytest.raises(ValueError, match="fails"), replacing_saved_model(str(path)):
            raise ValueError("This one fails.")
        assert_serves(path, [2, 5])
    export(kl.CumProd(), path)
    assert_serves(path, [2, 6])
    assert list(tmp_path.rglob(".*")) == []


def test_an_export_that_another_overtakes_raises(tmp_path):
    with pytest.raises(FileExistsError, match="Another"), replacing_saved_model(str(tmp_path)):
        export(kl.CumProd(), tmp_path)
    assert_serves(tmp_path, [2, 6])


def test_a_truncated_model_is_replaced(tmp_path):
    export(kl.CumSum(), tmp_path)
    os.truncate(tmp_path / "saved_model.pb", 100)
    export(kl.CumProd(), tmp_path)
    assert_serves(tmp_path, [2, 6])


def test_a_link_to_another_versions_variables_is_not_followed(tmp_path):
    for version in "12":
        export(kl.CumSum(), tmp_path / version)
    shutil.rmtree(tmp_path / "2/variables")
    (tmp_path / "2/variables").symlink_to("../1/variables")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="`variables` is a link"):
        export(keras.layers.Dense(2), tmp_path / "2")
    assert contents(tmp_path) == before


def test_outputs_whose_flat_names_collide_are_refused(tmp_path):
    x = keras.Input((None,), ragged=True)
    total = kl.RaggedScan(return_sequences=False)(x)
    with pytest.raises(ValueError, match="two would be called y_values"):
        kl.export_saved_model(keras.Model(x, {"y": kl.CumSum()(x), "y_values": total}), tmp_path)
    assert contents(tmp_path) == {}


def test_a_folder_with_other_files_and_no_model_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="new, an empty folder or a SavedModel"):
        export(kl.CumSum(), tmp_path)
    assert contents(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def ragged_model():
    return keras.Sequential([keras.Input((None,), ragged=True), kl.CumSum()])


def model_without_input():
    model = keras.Sequential([kl.CumSum()])
    model(tf.ragged.constant([[1.0], []]))
    return model


@pytest.mark.parametrize(
    "make", [lambda: keras.models.clone_model(ragged_model()), model_without_input]
)
def test_a_model_that_may_be_ragged_is_not_silently_given_a_dense_signature(make, tmp_path):
    make().save(tmp_path / "m.keras")
    for model in (make(), keras.saving.load_model(tmp_path / "m.keras")):
        with pytest.raises(ValueError, match="input_signature"):
            kl.export_saved_model(model, tmp_path / "served")


def test_a_model_that_shows_its_form_needs_no_signature(tmp_path):
    padded = keras.Sequential([keras.Input((None, 1)), keras.layers.Masking(), kl.CumSum()])
    tokens = [keras.Input((None,), dtype="int32"), keras.layers.Embedding(2, 1, mask_zero=True)]
    images = [keras.Input((None, None, 1)), kl.CumSum()]
    dense = [keras.Input((None, 8)), kl.CumSum()]
    for model in (ragged_model(), padded, *map(keras.Sequential, (tokens, images, dense))):
        kl.export_saved_model(model, tmp_path)
    kl.export_saved_model(
        model_without_input(), tmp_path, input_signature=tf.TensorSpec([None, None])
    )
