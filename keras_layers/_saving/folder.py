"""Puts a SavedModel into a folder, touching no other file. Any path that `tf.io.gfile` takes."""

import contextlib
import os
import posixpath
import re
import uuid
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

gfile = tf.io.gfile
_GRAPH = "saved_model.pb"
_VARIABLES = re.compile(r"variables\.(index|data-\d+-of-\d+)")


def read_graphs(folder: str) -> list[meta_graph_pb2.MetaGraphDef]:
    with gfile.GFile(posixpath.join(folder, _GRAPH), "rb") as file:
        return list(saved_model_pb2.SavedModel.FromString(file.read()).meta_graphs)


@contextlib.contextmanager
def replacing_saved_model(path: str) -> Iterator[str]:
    """Yields a folder to write a SavedModel in. If that succeeds, its files move to `path`."""
    is_local = "://" not in path
    path = os.path.realpath(path) if is_local else path.rstrip("/")
    is_new = not gfile.exists(path)
    if not is_new and not (gfile.isdir(path) and _is_empty_or_saved_model(path)):
        raise FileExistsError(
            "`path` must be new, an empty folder or a SavedModel, so that no other file is lost. "
            f"Received: path={path}"
        )
    # A model server must not see a new version's folder before it is whole.
    scratch = posixpath.join(posixpath.dirname(path) if is_new else path, f".{uuid.uuid4().hex}")
    draft, backup = posixpath.join(scratch, "new"), posixpath.join(scratch, "old")
    gfile.makedirs(draft)
    try:
        yield draft
        if is_new and is_local:
            gfile.rename(draft, path)
        else:
            _swap(path, draft, backup)
    except BaseException:
        # If even putting the old files back failed, they stay in the backup.
        gfile.rmtree(draft if gfile.exists(backup) and _own_files(backup) else scratch)
        raise
    gfile.rmtree(scratch)


def _is_empty_or_saved_model(folder: str) -> bool:
    return not gfile.listdir(folder) or bool(gfile.exists(posixpath.join(folder, _GRAPH)))


def _own_files(folder: str) -> list[str]:
    """The files of the SavedModel in a folder, if there is one, with its graph last."""
    if not gfile.exists(posixpath.join(folder, _GRAPH)):
        return []
    variables = posixpath.join(folder, "variables")
    shards = filter(
        _VARIABLES.fullmatch, gfile.listdir(variables) if gfile.isdir(variables) else []
    )
    assets = {asset.filename for graph in read_graphs(folder) for asset in graph.asset_file_def}
    names = [
        *(f"variables/{name}" for name in shards),
        *(f"assets/{posixpath.basename(name)}" for name in sorted(assets)),
        "fingerprint.pb",
        _GRAPH,
    ]
    return [name for name in names if gfile.exists(posixpath.join(folder, name))]


def _swap(folder: str, draft: str, backup: str) -> None:
    """The graph goes first and comes last, so that the folder is never half of each model."""
    old, new = _own_files(folder), _own_files(draft)
    if foreign := [n for n in new if n not in old and gfile.exists(posixpath.join(folder, n))]:
        raise FileExistsError(
            f"The export would overwrite {', '.join(foreign)}, which is no part of the SavedModel "
            f"there. Move it away. Received: path={folder}"
        )
    moves = [(folder, backup, name) for name in reversed(old)]
    moves += [(draft, folder, name) for name in new]
    with contextlib.ExitStack() as undo:
        for source, target, name in moves:
            _move(source, target, name)
            undo.callback(_move, target, source, name)
        undo.pop_all()


def _move(source: str, target: str, name: str) -> None:
    gfile.makedirs(posixpath.dirname(posixpath.join(target, name)))
    gfile.rename(posixpath.join(source, name), posixpath.join(target, name))
