"""Puts a SavedModel into a folder, touching no other file. Any path that `tf.io.gfile` takes.

An export works in a scratch folder of its own. Before it moves any file, it lists the moves there.
So if it fails or is killed, it or the next export can put the old model back.
"""

import contextlib
import json
import os
import posixpath
import re
import uuid
from collections.abc import Iterator

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

gfile = tf.io.gfile
_GRAPH, _JOURNAL = "saved_model.pb", "moves.json"
_VARIABLES = re.compile(r"variables\.(index|data-\d+-of-\d+)")


def read_graphs(folder: str) -> list[meta_graph_pb2.MetaGraphDef]:
    with gfile.GFile(posixpath.join(folder, _GRAPH), "rb") as file:
        return list(saved_model_pb2.SavedModel.FromString(file.read()).meta_graphs)


@contextlib.contextmanager
def replacing_saved_model(path: str) -> Iterator[str]:
    """Yields a folder to write a SavedModel in. If that succeeds, its files move to `path`."""
    is_local = "://" not in path
    path = os.path.realpath(path) if is_local else path.rstrip("/")
    parent, name = posixpath.split(path)
    # A model server must not see a new version's folder before it is whole.
    beside, inside = posixpath.join(parent, f".{name}.export-"), posixpath.join(path, ".export-")
    for leftover in [*_scratch_folders(beside), *_scratch_folders(inside)]:
        _abandon(leftover, path)
    is_new = not gfile.exists(path)
    if not is_new and not (gfile.isdir(path) and _is_empty_or_saved_model(path)):
        raise FileExistsError(
            "`path` must be new, an empty folder or a SavedModel, so that no other file is lost. "
            f"Received: path={path}"
        )
    scratch = (beside if is_new else inside) + uuid.uuid4().hex
    draft, journal = posixpath.join(scratch, "new"), posixpath.join(scratch, _JOURNAL)
    gfile.makedirs(draft)
    try:
        _write_journal(scratch, [], [])
        yield draft
        if not gfile.exists(journal):
            raise FileExistsError(f"Another export to this path has begun. Received: path={path}")
        if is_new and is_local:
            gfile.rename(draft, path)
        else:
            _swap(path, scratch)
        gfile.remove(journal)
    finally:
        _abandon(scratch, path)


def _scratch_folders(prefix: str) -> list[str]:
    folder, start = posixpath.split(prefix)
    names = [name.rstrip("/") for name in gfile.listdir(folder)] if gfile.isdir(folder) else []
    pattern = re.escape(start) + "[0-9a-f]{32}"
    return [posixpath.join(folder, name) for name in names if re.fullmatch(pattern, name)]


def _is_empty_or_saved_model(folder: str) -> bool:
    """An empty folder may have the empty subfolders of an export that was undone."""
    has_graph = bool(gfile.exists(posixpath.join(folder, _GRAPH)))
    return has_graph or not any(files for _, _, files in gfile.walk(folder))


def _own_files(folder: str) -> list[str]:
    """The files of the SavedModel in a folder, if there is one, with its graph last."""
    if not gfile.exists(posixpath.join(folder, _GRAPH)):
        return []
    variables = posixpath.join(folder, "variables")
    shards = filter(
        _VARIABLES.fullmatch, gfile.listdir(variables) if gfile.isdir(variables) else []
    )
    try:
        assets = {asset.filename for graph in read_graphs(folder) for asset in graph.asset_file_def}
    except DecodeError:  # Then no asset is known to be the model's.
        assets = set()
    names = [
        *(f"variables/{name}" for name in shards),
        *(f"assets/{posixpath.basename(name)}" for name in sorted(assets)),
        "fingerprint.pb",
        _GRAPH,
    ]
    return [name for name in names if gfile.exists(posixpath.join(folder, name))]


def _swap(folder: str, scratch: str) -> None:
    old, new = _own_files(folder), _own_files(posixpath.join(scratch, "new"))
    if foreign := [n for n in new if n not in old and gfile.exists(posixpath.join(folder, n))]:
        raise FileExistsError(
            f"The export would overwrite {', '.join(foreign)}, which is no part of the SavedModel "
            f"there. Move it away. Received: path={folder}"
        )
    for subfolder in sorted({posixpath.dirname(name) for name in old + new} - {""}):
        if os.path.islink(posixpath.join(folder, subfolder)):
            raise FileExistsError(
                f"`{subfolder}` is a link, so the export would overwrite the files that it points "
                f"to. Remove the link, or export to a new folder. Received: path={folder}"
            )
    _write_journal(scratch, old, new)
    for source, target in _moves(folder, scratch, old, new):
        _move(source, target)


def _abandon(scratch: str, folder: str) -> None:
    """Undoes the moves, if they are still listed. If that fails, the scratch folder stays."""
    if gfile.exists(journal := posixpath.join(scratch, _JOURNAL)):
        with gfile.GFile(journal) as file:
            moves = _moves(folder, scratch, *json.load(file))
        for source, target in reversed(moves):
            if gfile.exists(target) and not gfile.exists(source):
                _move(target, source)
        gfile.remove(journal)
    if gfile.exists(scratch):
        gfile.rmtree(scratch)


def _write_journal(scratch: str, old: list[str], new: list[str]) -> None:
    journal = posixpath.join(scratch, _JOURNAL)
    with gfile.GFile(f"{journal}.draft", "w") as file:
        json.dump([old, new], file)
    gfile.rename(f"{journal}.draft", journal, overwrite=True)


def _moves(folder: str, scratch: str, old: list[str], new: list[str]) -> list[tuple[str, str]]:
    """The graph goes first and comes last, so that the folder is never half of each model."""
    join = posixpath.join
    return [(join(folder, name), join(scratch, "old", name)) for name in reversed(old)] + [
        (join(scratch, "new", name), join(folder, name)) for name in new
    ]


def _move(source: str, target: str) -> None:
    gfile.makedirs(posixpath.dirname(target))
    gfile.rename(source, target)
