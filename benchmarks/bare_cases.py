"""The kernels beside bare loops, which show how much of their time is necessary arithmetic."""

import ctypes
import functools
import math
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.op_cases import SHAPES, inputs_for, our_op
from benchmarks.timing import BARE, FLOOR, OURS, Case

_FLAGS = {"AVX3": ["-mavx512f", "-mavx512vl", "-mfma"], "AVX2": ["-mavx2", "-mfma"]}
# With fewer lines than this, the kernels share each among threads.
_ENOUGH_LINES = 8


def _library(flags: list[str]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("bare_loops.cc"), f"{folder}/bare_loops.so"
        options = ["-std=c++17", "-O3", "-shared", "-fPIC", *flags]
        subprocess.run(["g++", *options, source, "-o", library], check=True)
        return ctypes.CDLL(library)


def _placed(like: np.ndarray, offset: int) -> np.ndarray:
    """A copy that starts this many bytes into a page, with room after it."""
    room = np.zeros(like.size + 2048, "float32")
    start = (offset - room.ctypes.data) % 4096 // 4
    copy = room[start : start + like.size].reshape(like.shape)
    copy[...] = like
    return copy


def _bare(library: ctypes.CDLL, op: str, a: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    sizes = x.shape[0], x.shape[1], math.prod(x.shape[2:])
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in (a, x, y))
    library.BareScan(op.encode(), *pointers, *map(ctypes.c_int64, sizes), len(x) < _ENOUGH_LINES)
    return y


def bare_loops() -> Iterator[Case]:
    """For one thread. The calls are eager, as a `tf.function` would blur the comparison."""
    if (flags := _FLAGS.get(tf_ops.build_info()["simd"])) is None:
        return
    library = _library(flags)
    for op in ("cumsum", "cumprod", "recurrence"):
        for shape in (shape for shape in SHAPES if math.prod(shape[2:]) <= 4):
            inputs = inputs_for(op, shape)
            tensors = [tf.constant(array) for array in inputs]
            # A load waits for a recent store at the same place in another page.
            arrays = _placed(inputs[0], 2048), _placed(inputs[-1], 1024), _placed(inputs[-1], 0)
            floor = tf.multiply if op == "recurrence" else tf.negative
            contenders = {
                FLOOR: functools.partial(floor, *tensors),
                OURS: functools.partial(our_op(op), *tensors),
                BARE: functools.partial(_bare, library, op, *arrays),
            }
            yield Case(f"{op} {shape}", dict(contenders), tolerance=1e-5)
