"""Makes the handlers of cc/xla known to JAX."""

import ctypes
from pathlib import Path
from typing import Any, NamedTuple

import jax

from _keras_scan.capi import Device, Library

TARGET = "keras_scan"
BINDING = Path(__file__).with_name("_binding.so")

_XLA_PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}


class Binding(NamedTuple):
    library: Library
    devices: dict[str, Device]  # Whose kernels each of JAX's platforms runs.


_bindings: list[Binding] = []


def bind(library: Library, handlers: dict[str, tuple[Device, Any]]) -> None:
    """With a handler for each platform. The GPU check binds a library of its own."""
    for platform, (_, handler) in handlers.items():
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), _XLA_PLATFORMS[platform])
    _bindings.append(Binding(library, {name: device for name, (device, _) in handlers.items()}))


def binding() -> Binding:
    """The installed one, unless another was bound first."""
    if not _bindings:
        _bind_installed()
    return _bindings[-1]


def _bind_installed() -> None:
    from _keras_scan.installed import BUILD, kernels  # The GPU check runs in an unbuilt tree.

    if not BUILD["jax"]:
        raise ImportError(
            "keras-scan was built without its binding to JAX. In its source folder, run "
            "`KERAS_SCAN_BACKENDS=tensorflow,jax pip install --force-reinstall --no-deps .`, or "
            "name only jax. Or set KERAS_BACKEND=tensorflow before importing Keras."
        )
    library, handlers = kernels(), ctypes.CDLL(str(BINDING))
    bind(
        library,
        {
            "cpu": ("Cpu", handlers.KerasScanHostHandler),
            "cuda": ("Cuda", handlers.KerasScanCudaHandler),
        },
    )
