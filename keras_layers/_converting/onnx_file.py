"""Writes and runs an ONNX file. This needs the extra `onnx`."""

import json
from typing import Any

import onnx
import onnxruntime
import tf2onnx

from keras_layers._converting.signature import Runner, Signature
from tf_ops._tensorflow import onnx_nodes


def convert(signature: Signature, function: Any, _calls: object) -> bytes:
    model, _ = tf2onnx.convert.from_function(
        function, signature.specs, custom_op_handlers=dict(onnx_nodes.HANDLERS)
    )
    model.graph.output.sort(key=lambda output: signature.outputs.index(output.name))
    if signature.states:
        states = {name: row._asdict() for name, row in signature.state_rows().items()}
        strict = json.loads(json.dumps(states), parse_constant=str)  # JSON has no infinity.
        onnx.helper.set_model_props(model, {"initial_states": json.dumps(strict)})
    return bytes(model.SerializeToString())


def load(content: bytes) -> Runner:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda arrays: dict(zip(names, session.run(names, arrays), strict=True))
