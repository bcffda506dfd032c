"""ONNX nodes that no TensorFlow op converts to.

The traced graph holds a stand-in that describes the node, and tf2onnx then calls `HANDLERS`.
"""

import json
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops._tensorflow.arguments import Tensors

_MARK = "ONNX node: "


def node(op_type: str, inputs: Tensors, shapes: list[list[Any]], **attributes: Any) -> Tensors:
    """Its outputs, which have these static shapes and the type of its first input."""
    description = _MARK + json.dumps([op_type, attributes])
    types = [inputs[0].dtype] * len(shapes)
    outputs = tf.raw_ops.PyFunc(input=inputs, token=description, Tout=types, name=op_type)
    return list(map(tf.ensure_shape, outputs, shapes))


def _put_in_place(graph: Any, stand_in: Any, *_: Any) -> None:
    description = stand_in.get_attr_str("token")
    if description.startswith(_MARK):  # Or it is someone's Python function, and will be refused.
        stand_in.type, attributes = json.loads(description.removeprefix(_MARK))
        for name, value in attributes.items():
            stand_in.set_attr(name, value)


def _erfc(graph: Any, op: Any, *_: Any) -> None:
    """For Keras's GELU."""
    one = graph.make_const(f"{op.name}_one", np.ones([], np.float32))
    op.type = "Sub"
    graph.replace_inputs(op, [one.output[0], graph.make_node("Erf", op.input[:]).output[0]])


HANDLERS: dict[str, tuple[Any, list[Any]]] = {"PyFunc": (_put_in_place, []), "Erfc": (_erfc, [])}
