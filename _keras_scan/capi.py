"""Calls a library through cc/capi/keras_scan.h, which says what each function promises."""

import ctypes
import functools
import itertools
import json
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

Spec = dict[str, Any]  # cc/core/op_spec.h explains the fields.
Device = Literal["Cpu", "Cuda"]

# KerasScanType, but for its last value, which stands for all others.
_TYPES = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128", "int32", "int64"]
_SHAPE = (("rank", c_int), ("sizes", POINTER(c_int64)))


class _Operand(ctypes.Structure):
    _fields_ = (("type", c_int), ("element_bytes", c_int), *_SHAPE)


class _Result(ctypes.Structure):
    _fields_ = (("typed_like", c_int), ("may_reuse", c_int), *_SHAPE)


class _Attribute(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("text", c_char_p), ("number", c_int64))


class _Plan(ctypes.Structure):
    _fields_ = (("result_count", c_int), ("results", POINTER(_Result)))


class ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Plan(NamedTuple):
    results: list[ArraySpec]
    workspace_bytes: int


class Library:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.functions = ctypes.CDLL(str(path))

    @functools.cached_property
    def specs(self) -> dict[str, Spec]:
        return {spec["name"]: spec for spec in json.loads(self._text("Specs") or "")}

    def plan(
        self,
        op: str,
        attributes: Mapping[str, int | str],
        operands: Sequence[ArraySpec],
        device: Device = "Cpu",
    ) -> Plan:
        """Raises ValueError if the call does not fit the op's spec."""
        given = (_Attribute * len(attributes))(*itertools.starmap(_attribute, attributes.items()))
        described = (_Operand * len(operands))(*map(_operand, operands))
        plan = POINTER(_Plan)()
        if error := self._text(
            "MakePlan", op.encode(), given, len(given), described, len(operands), ctypes.byref(plan)
        ):
            raise ValueError(error)
        types = [*(operand.dtype for operand in operands), np.dtype(np.int64)]
        results = [
            ArraySpec(tuple(result.sizes[: result.rank]), types[result.typed_like])
            for result in plan.contents.results[: plan.contents.result_count]
        ]
        workspace_bytes = self._call(f"{device}WorkspaceBytes", ctypes.c_size_t, plan)
        self._call("FreePlan", None, plan)
        return Plan(results, workspace_bytes)

    def probe_gpu(self, op: str, gpu: int) -> str | None:
        """Why the op's family fails its trials on the GPU that CUDA numbers so, or None."""
        return self._text("ProbeGpu", op.encode(), gpu)

    def probe_cpu(self) -> str | None:
        """Why the kernels cannot run on this CPU, or None."""
        return self._text("ProbeCpu")

    def simd_targets(self) -> list[str]:
        """Those that are built and that this CPU can run, best first."""
        names = (self._text("SimdTarget", index) or "" for index in itertools.count())
        return list(itertools.takewhile(bool, names))

    def current_simd_target(self) -> str | None:
        return self._text("CurrentSimdTarget")

    def use_simd_target(self, name: str) -> None:
        """Makes every later CPU kernel run on one of `simd_targets()`. "" undoes that."""
        if not self._call("UseSimdTarget", ctypes.c_bool, name.encode()):
            raise ValueError(
                "KERAS_SCAN_SIMD must be a target that was built and that this CPU can run, one of "
                f"{self.simd_targets()}. Received: {name!r}. To build every target, install with "
                "KERAS_SCAN_SIMD_TARGETS=all."
            )

    def _call(self, name: str, result_type: Any, *arguments: Any) -> Any:
        function = getattr(self.functions, f"KerasScan{name}")
        function.restype = result_type
        return function(*arguments)

    def _text(self, name: str, *arguments: Any) -> str | None:
        text: bytes | None = self._call(name, c_char_p, *arguments)
        return None if text is None else text.decode()


def _attribute(name: str, value: int | str) -> _Attribute:
    if isinstance(value, str):
        return _Attribute(name.encode(), text=value.encode())
    return _Attribute(name.encode(), number=value)


def _operand(array: ArraySpec) -> _Operand:
    shape, dtype = array
    code = _TYPES.index(dtype.name) if dtype.name in _TYPES else len(_TYPES)
    return _Operand(code, dtype.itemsize, len(shape), (c_int64 * len(shape))(*shape))
