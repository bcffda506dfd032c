"""Drives the raw ops of a library with valid calls that are then broken at random.

    python -m tests.project.fuzz LIBRARY SEED CALLS

Every call must return or be refused as bad input. It prints how many did each.
"""

import collections
import sys

import numpy as np
import tensorflow as tf

FLOATS = ["float32", "float64", "float16", "bfloat16"]
OTHERS = ["int32", "int64", "int8", "uint64", "bool", "complex64", "complex128"]
EXTREMES = [-1, 0, 1, 2, 7, 2**31 - 1, -(2**31), 2**62, -(2**63), 2**63 - 1]
# An InternalError, say, would be a fault of ours.
REFUSALS = (
    tf.errors.InvalidArgumentError,
    tf.errors.ResourceExhaustedError,
    TypeError,
    ValueError,
    OverflowError,
)
OPS = {
    "scan": ["x"],
    "scan_grad": ["x", "y", "dy"],
    "linear_recurrence": ["a", "b"],
    "linear_recurrence_grad": ["a", "h", "dh"],
    "select_channels": ["x"],
    "select_channels_grad": ["dy"],
}


class Fuzzer:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def shape(self):
        shape = [self.pick([0, 1, 1, 2, 3, 5, 8, 17]) for _ in range(self.random.integers(1, 4))]
        shape[self.random.integers(len(shape))] *= self.pick([1] * 30 + [9, 300])
        return shape

    def values(self, shape, dtype):
        noise = self.random.normal(size=shape)
        if dtype in FLOATS and noise.size:
            noise.flat[0] = self.pick([np.nan, np.inf, -np.inf, 0, 1e30])
        return tf.cast(noise * (1 if dtype in FLOATS else 2**29), dtype)

    def valid_call(self, op):
        shape, dtype = self.shape(), self.pick(FLOATS if self.random.random() < 0.7 else OTHERS)
        axis, index_type = int(self.random.integers(len(shape))), self.pick(["int32", "int64"])
        call = {name: self.values(shape, dtype) for name in OPS[op]}
        call["axis"] = self.pick([axis, axis - len(shape)])
        if op.startswith("select"):
            count, channels = self.pick([0, 1, 4, 20]), shape[axis]
            if op.endswith("grad"):
                count, channels = channels, count
                call["channels"] = tf.zeros([channels, 0], dtype)
            return call | {
                "indices": tf.cast(
                    self.random.integers(-channels, max(channels, 1), count), index_type
                )
            }

        call |= {"reverse": self.pick([False, True]), "row_splits": [], "segment_ids": []}
        source, rows = self.pick([None, "row_splits", "segment_ids"]), []
        if source == "row_splits":
            cuts = np.sort(self.random.integers(0, shape[axis] + 1, self.pick([0, 1, 6])))
            call[source], rows = [tf.cast([0, *cuts, shape[axis]], index_type)], [len(cuts) + 1]
        elif source:
            call[source] = [tf.cast(self.random.integers(0, 2, shape[: axis + 1]), index_type)]
        if op.startswith("linear"):
            state = self.values([*shape[:axis], *rows, *shape[axis + 1 :]], dtype)
            return call | {"initial_state": self.pick([[], [state]])}
        return call | {
            "combiner": self.pick(["sum", "prod", "max", "min", "logsumexp"]),
            "exclusive": self.pick([False, True]),
        }

    def broken(self, value):
        if isinstance(value, list):
            return self.pick([value * 2, [self.broken(self.pick([*value, tf.constant([0, 1])]))]])
        if not tf.is_tensor(value):
            return self.pick(["median", "", *EXTREMES])
        fault = self.pick(["shape", "scalar", "vast", "type", "string", "entry", "entry", "entry"])
        if fault == "entry" and value.dtype.is_integer and value.shape.num_elements():
            array = np.array(value)
            array.flat[self.random.integers(array.size)] = np.int64(self.pick(EXTREMES)).astype(
                array.dtype
            )
            return tf.constant(array)
        if fault == "string" or value.dtype == tf.string:
            return tf.fill(value.shape, "text")
        if fault == "vast":  # Empty, so it costs nothing, whatever its other sizes.
            shape = self.pick([[0, 2**40, 2**40], [2**61, 0], [0, 2**62], [3, 0, 2**60]])
            return tf.reshape(tf.zeros([0], value.dtype), tf.constant(shape, tf.int64))
        if fault == "type" and value.shape.num_elements():
            return self.values(value.shape, self.pick(FLOATS + OTHERS))
        return self.values([] if fault == "scalar" else self.shape(), value.dtype.name)


def main(library, seed, calls):
    ops, fuzzer, outcomes = tf.load_op_library(library), Fuzzer(seed), collections.Counter()
    for number in range(calls):
        name = fuzzer.pick(list(OPS))
        call, op = fuzzer.valid_call(name), getattr(ops, f"keras_scan_{name}")
        for _ in range(fuzzer.pick([0, 1, 1, 2])):
            victim = fuzzer.pick(list(call))
            call[victim] = fuzzer.broken(call[victim])
        if number % 20 == 0:  # Through the shape function, and now and then through XLA.
            op = tf.function(op, autograph=False, jit_compile=number % 100 == 0)
        try:
            with tf.device("CPU"):
                op(**call)
            outcomes["returned"] += 1
        except REFUSALS:
            outcomes["raised"] += 1
    print(outcomes["returned"], outcomes["raised"])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
