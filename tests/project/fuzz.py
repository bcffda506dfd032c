"""Drives the raw ops of a library with valid calls that are then broken at random.

    python -m tests.project.fuzz KERNELS BINDING SEED CALLS

Every call must return or be refused as bad input. For each op, it prints how many did each.
"""

import collections
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from _keras_scan.capi import Library
from tests import op_specs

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


def floats_of(spec):
    """Those that the op takes. With any other, no call would reach its kernel."""
    attributes = op_def_registry.get(f"KerasScan>{spec['name']}").attr
    (taken,) = (
        attribute.allowed_values.list.type for attribute in attributes if attribute.name == "T"
    )
    return [name for name in FLOATS if tf.as_dtype(name).as_datatype_enum in taken]


class Fuzzer:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, options):
        return op_specs.pick(self.random, options)

    def shape(self):
        return [self.pick(op_specs.SIZES) for _ in range(self.random.integers(1, 4))]

    def values(self, shape, dtype):
        noise = self.random.normal(size=shape)
        if dtype in FLOATS and noise.size:
            noise.flat[0] = self.pick([np.nan, np.inf, -np.inf, 0, 1e30])
        return tf.cast(noise * (1 if dtype in FLOATS else 2**29), dtype)

    def valid_call(self, spec):
        dtype = self.pick(floats_of(spec) if self.random.random() < 0.7 else OTHERS)
        operands, attributes = op_specs.draw_call(
            spec, self.random, lambda shape, _: self.values(shape, dtype)
        )
        return tf.nest.map_structure(tf.convert_to_tensor, operands) | attributes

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


def crashes_xla(argument):
    """As an argument of any compiled function, even `-x`, such an empty tensor ends the process."""
    return tf.is_tensor(argument) and argument.shape[:1].num_elements() > 2**60


def main(kernels, binding, seed, calls):
    specs = list(Library(kernels).specs.values())
    ops, fuzzer, outcomes = tf.load_op_library(binding), Fuzzer(seed), collections.Counter()
    for number in range(calls):
        spec = fuzzer.pick(specs)
        call, op = fuzzer.valid_call(spec), getattr(ops, op_specs.python_name(spec))
        for _ in range(fuzzer.pick([0, 1, 1, 2])):
            victim = fuzzer.pick(list(call))
            call[victim] = fuzzer.broken(call[victim])
        if number % 20 == 0:  # Through the shape function, and now and then through XLA.
            compiles = number % 100 == 0 and not any(map(crashes_xla, tf.nest.flatten(call)))
            op = tf.function(op, autograph=False, jit_compile=compiles)
        try:
            with tf.device("CPU"):
                op(**call)
            outcomes[spec["name"], "returned"] += 1
        except REFUSALS:
            outcomes[spec["name"], "raised"] += 1
    for name in (spec["name"] for spec in specs):
        print(name, outcomes[name, "returned"], outcomes[name, "raised"])


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
