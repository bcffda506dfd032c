"""Loads the native library, once, at import."""

import ctypes
import itertools
import json
import os
from pathlib import Path
from typing import Any

import tensorflow as tf

PATH = Path(__file__).parent.with_name("_native.so")
_IS_CHECKOUT = (PATH.parents[1] / "WORKSPACE").exists()
_REBUILD = (
    f"`make setup` in {PATH.parents[1]}"
    if _IS_CHECKOUT
    else "`pip install --force-reinstall --no-deps .` in keras-scan's source folder"
)


def _read_build_record() -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(PATH.with_name("_build.json").read_text())
    except FileNotFoundError:
        raise ImportError(
            f"keras-scan has not been built in {PATH.parent.parent}. Run `make setup` there, or "
            "import an installed copy from another working directory."
        ) from None
    return record


def _load(built_for: str) -> Any:
    misfit = (
        f"keras-scan's native library was built for TensorFlow {built_for} and does not fit the "
        f"installed TensorFlow {tf.__version__}. To build it again, run {_REBUILD}. With "
        "KERAS_SCAN_PORTABLE=1, that needs no compiler and works with any version. Or install "
        f"tensorflow=={built_for}."
    )
    if built_for.split(".")[:2] != tf.__version__.split(".")[:2]:
        raise ImportError(misfit)
    try:
        return tf.load_op_library(str(PATH))
    except tf.errors.NotFoundError as error:
        raise ImportError(f"{misfit} The loader said: {error.message}") from None


def simd_targets() -> list[str]:
    """The SIMD targets that this CPU can run, best first."""
    names = map(_exports.KerasScanSimdTarget, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def use_simd_target(name: str) -> None:
    """Makes every later CPU kernel run on one of `simd_targets()`. "" undoes that."""
    if not _exports.KerasScanUseSimdTarget(name.encode()):
        raise ValueError(
            f"KERAS_SCAN_SIMD must be one of this CPU's targets, {simd_targets()}. "
            f"Received: {name!r}"
        )


def verdict(op: str, gpu: int) -> str | None:
    """Why the op's family fails its trials on the GPU that CUDA numbers so, or None."""
    cause: bytes | None = _exports.KerasScanVerdict(op.encode(), gpu)
    return None if cause is None else cause.decode()


def given_operands(op: tf.Operation) -> list[dict[str, Any]]:
    """The spec of each of an op's inputs. Only XLA's lowering adds a live length."""
    return [
        operand
        for operand in SPECS[op.type]["operands"]
        if operand["role"] != "live_length"
        and (not operand["count"] or op.get_attr(operand["count"]))
    ]


def build_info() -> dict[str, Any]:
    """Describes this installation.

    >>> sorted(tf_ops.build_info())
    ['cuda', 'native', 'simd', 'tensorflow', 'version']

    Returns:
        A dict. `version` is that of keras-scan, and `tensorflow` is the version that it was built
        for. `simd` names the CPU instructions in use. `cuda` is the toolkit's version, or None.
        `native` is False if every op runs in its portable form.
    """
    return {
        "version": BUILD["version"],
        "tensorflow": BUILD["tensorflow"] or tf.__version__,
        "simd": _exports.KerasScanCurrentSimdTarget().decode() if IS_NATIVE else None,
        "cuda": BUILD["cuda"],
        "native": IS_NATIVE,
    }


BUILD = _read_build_record()
IS_NATIVE: bool = BUILD["tensorflow"] is not None
raw_ops: Any = None
# By the op's name in TensorFlow. cc/core/op_spec.h explains the fields.
SPECS: dict[str, dict[str, Any]] = {}

if IS_NATIVE:
    raw_ops = _load(BUILD["tensorflow"])
    _exports = ctypes.CDLL(str(PATH))
    _exports.KerasScanCurrentSimdTarget.restype = ctypes.c_char_p
    _exports.KerasScanSimdTarget.restype = ctypes.c_char_p
    _exports.KerasScanUseSimdTarget.restype = ctypes.c_bool
    _exports.KerasScanVerdict.restype = ctypes.c_char_p
    _exports.KerasScanSpecs.restype = ctypes.c_char_p
    SPECS = {f"KerasScan>{spec['name']}": spec for spec in json.loads(_exports.KerasScanSpecs())}
    if _chosen := os.environ.get("KERAS_SCAN_SIMD"):
        use_simd_target(_chosen)
