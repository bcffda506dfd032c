"""Loads the kernels and their binding to this TensorFlow, once, at import."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from _keras_scan.installed import BUILD, FOLDER, kernels

_SERIES = ".".join(tf.__version__.split(".")[:2])
BINDING = Path(__file__).parent.with_name(f"_binding-{_SERIES}.so")
_REBUILD = (
    f"`make setup` in {FOLDER.parent}"
    if FOLDER.with_name("WORKSPACE").exists()
    else "`pip install --force-reinstall --no-deps .` in keras-scan's source folder"
)


def _load_binding() -> Any:
    built_for = list(BUILD["tensorflow"].values())
    misfit = (
        f"keras-scan was built for TensorFlow {', '.join(built_for)} and does not fit the "
        f"installed TensorFlow {tf.__version__}. To build it again, run {_REBUILD}. With "
        "KERAS_SCAN_PORTABLE=1, that needs no compiler and works with any version. Or install "
        f"tensorflow=={built_for[-1]}."
    )
    if _SERIES not in BUILD["tensorflow"]:
        raise ImportError(misfit)
    try:
        return tf.load_op_library(str(BINDING))
    except tf.errors.NotFoundError as error:
        raise ImportError(f"{misfit} The loader said: {error.message}") from None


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
        "tensorflow": BUILD["tensorflow"].get(_SERIES, tf.__version__),
        "simd": kernels().current_simd_target() if IS_NATIVE else None,
        "cuda": BUILD["cuda"],
        "native": IS_NATIVE,
    }


IS_NATIVE = bool(BUILD["tensorflow"])
# By the op's name in TensorFlow.
SPECS = {f"KerasScan>{name}": spec for name, spec in kernels().specs.items()} if IS_NATIVE else {}
raw_ops: Any = _load_binding() if IS_NATIVE else None
