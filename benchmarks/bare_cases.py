"""The kernels beside bare loops, which show how much of their time is necessary arithmetic.

For one thread. The calls are eager, as a `tf.function` would blur the comparison.
"""

import ctypes
import functools
import math
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.frameworks import Function, elementwise
from benchmarks.op_cases import Layout, inputs_for, kernels, layouts
from benchmarks.timing import BARE, FLOOR, OURS, Case, Contenders

_FLAGS = {
    "AVX3": ["-mavx512f", "-mavx512vl", "-mavx512dq", "-mfma"],
    "AVX2": ["-mavx2", "-mfma"],
}
_PAGE_BYTES = 4096


def _library(flags: list[str]) -> ctypes.CDLL:
    root = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder:
        source, library = root / "benchmarks/bare/loops.cc", f"{folder}/loops.so"
        options = ["-std=c++17", "-O3", "-shared", "-fPIC", f"-I{root}", *flags]
        subprocess.run(["g++", *options, source, "-o", library], check=True)
        loops = ctypes.CDLL(library)
    loops.BareScan.restype = ctypes.c_bool
    return loops


def _placed(like: np.ndarray, offset: int) -> np.ndarray:
    """A copy that starts this many bytes into a page, with a page to spare at each end."""
    room = np.zeros(like.size + 3 * _PAGE_BYTES // 4, "float32")
    start = (_PAGE_BYTES + (offset - room.ctypes.data) % _PAGE_BYTES) // 4
    copy = room[start : start + like.size].reshape(like.shape)
    copy[...] = like
    return copy


def _results(name: str) -> int:
    return 2 if name == "recurrence gradient" else 1


def _bare_loop(
    library: ctypes.CDLL, name: str, layout: Layout, inputs: Sequence[np.ndarray]
) -> Function:
    if (splits := layout.splits) is None:
        splits = np.arange(layout.shape[0] + 1) * layout.shape[1]
    sizes = len(splits) - 1, math.prod(layout.shape[layout.axis + 1 :])
    # A load waits for a recent store at the same place in another page.
    read = [_placed(array, 2048 + 128 * i) for i, array in enumerate(inputs)]
    written = [_placed(inputs[0], 128 * i) for i in range(_results(name))]

    def run() -> list[np.ndarray]:
        addresses = [array.ctypes.data for array in (*(read * 3)[:3], *(written * 2)[:2])]
        arrays, rows = (ctypes.c_void_p * 5)(*addresses), ctypes.c_void_p(splits.ctypes.data)
        if not library.BareScan(name.encode(), arrays, rows, *map(ctypes.c_int64, sizes)):
            raise ValueError(f"There is no bare loop for {name} on {layout.name}.")
        return written

    return run


def _case(
    library: ctypes.CDLL, name: str, layout: Layout, kernel: Function, inputs: list[np.ndarray]
) -> Case:
    tensors = [tf.constant(array) for array in inputs]
    # A second result counts as one more array to read.
    passed = tensors + [tf.constant(inputs[0].copy()) for _ in range(_results(name) - 1)]
    contenders: Contenders = {
        FLOOR: functools.partial(elementwise(len(passed)), *passed),
        OURS: functools.partial(kernel, *tensors),
        BARE: _bare_loop(library, name, layout, inputs),
    }
    return Case(f"{name} {layout.name}", contenders, tolerance=1e-5, rounds=9)


def bare_loops() -> Iterator[Case]:
    if (flags := _FLAGS.get(tf_ops.build_info()["simd"])) is None:
        return
    library = _library(flags)
    for op in ("cumsum", "cumprod", "cummax", "recurrence", "cumlogsumexp"):
        for layout in layouts():
            is_narrow = layout.splits is None and math.prod(layout.shape[2:]) <= 4
            if op == "cumlogsumexp" and not is_narrow:
                continue
            inputs = inputs_for(op, layout.shape)
            forward, backward = kernels(op, layout)
            yield _case(library, op, layout, forward, inputs)
            if op == "cumlogsumexp":
                continue
            (dy,) = inputs_for("cumsum", layout.shape)
            read = [dy] if op == "cumsum" else [dy, inputs[0], forward(*inputs).numpy()]
            yield _case(library, f"{op} gradient", layout, _from_dy(backward), read)


def _from_dy(backward: Function) -> Function:
    """Takes dy, x and y. A sum's gradient reads only the first."""
    return lambda dy, *read: backward(*(read or (dy, dy)), dy)
