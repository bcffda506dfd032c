"""Reads TensorFlow's registries of ops and kernels."""

import functools
import re

import tensorflow as tf
from tensorflow.python.framework import kernels

from tf_ops._tensorflow import library

# They run functions, whose own ops are checked.
CALLS = {
    "If",
    "StatelessIf",
    "While",
    "StatelessWhile",
    "PartitionedCall",
    "StatefulPartitionedCall",
}
FLOATS = {dtype.as_datatype_enum for dtype in (tf.float16, tf.bfloat16, tf.float32, tf.float64)}


@functools.cache
def kernels_of(op, *devices):
    return [k for k in kernels.get_registered_kernels_for_op(op).kernel if k.device_type in devices]


def our_ops():
    """The functions of those that the binding defines, whether or not they have kernels."""
    return {
        name for name in vars(library.raw_ops) if re.fullmatch(r"keras_scan\w+(?<!_fallback)", name)
    }


def accepts(kernel, node):
    return all(
        node.attr[rule.name].type in rule.allowed_values.list.type
        for rule in kernel.constraint
        if rule.name in node.attr and node.attr[rule.name].type
    )


def float_ops_without_gpu_kernels(graph):
    definition = graph.as_graph_def()
    nodes = [*definition.node, *(n for f in definition.library.function for n in f.node_def)]
    return {
        node.op
        for node in nodes
        if node.op not in CALLS
        and any(attribute.type in FLOATS for attribute in node.attr.values())
        and not any(accepts(kernel, node) for kernel in kernels_of(node.op, "GPU", "DEFAULT"))
    }
