"""Counts what a program that XLA has compiled for a GPU would launch, move and multiply."""

import json
import math

import numpy as np
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.compiler.xla.service import hlo_pb2

FREE = {
    "fusion-done",
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "partition-id",
}
SLICES = {"slice", "dynamic-slice", "gather"}


def of_program(function, *arguments):
    """Launches, bytes, and the operations of its matrix products. A loop counts for each round."""
    compiled = function.experimental_get_compiler_ir(*arguments)("optimized_hlo_serialized")
    module = hlo_pb2.HloModuleProto.FromString(compiled)
    computations = {computation.id: computation for computation in module.computations}
    return _of_computation(computations[module.entry_computation_id], computations)


def _of_computation(computation, computations):
    shapes, total = {op.id: op.shape for op in computation.instructions}, np.zeros(3)
    for op in (op for op in computation.instructions if op.opcode not in FREE):
        called = [computations[number] for number in op.called_computation_ids]
        if op.opcode == "while":
            rounds = int(json.loads(op.backend_config)["known_trip_count"]["n"])
            total += rounds * _of_computation(called[0], computations)
        elif op.opcode == "fusion":
            inner = called[0].instructions
            calls = [call for call in inner if call.opcode == "custom-call"]  # On slices.
            shapes |= {op.id: op.shape for op in inner}
            total += _of_call(calls[0], shapes) if calls else (1, _moved_by_fusion(called[0]), 0)
        else:
            total += _of_call(op, shapes)
    return total


def _of_call(op, shapes):
    operands = [shapes[number] for number in op.operand_ids]
    results, operations = op.shape.tuple_shapes[:-1] or [op.shape], 0  # Less any workspace.
    if "cublas" in op.custom_call_target:
        gemm = json.loads(op.backend_config)["gemm_backend_config"]
        (axis,) = gemm["dot_dimension_numbers"]["lhs_contracting_dimensions"]
        operations = 2 * math.prod(results[0].dimensions) * operands[0].dimensions[int(axis)]
    return 1, sum(map(_bytes, [*operands, *results])), operations


def _moved_by_fusion(fusion):
    """An array that is only sliced counts for those slices, and an update in place for itself."""
    ops = {op.id: op for op in fusion.instructions}
    updates = [op for op in ops.values() if op.opcode == "dynamic-update-slice"]

    def read(op):
        users = [user for user in ops.values() if op.id in user.operand_ids]
        parts = [
            read(user)
            if user.opcode == "bitcast"
            else _bytes(op.shape)
            if user.operand_ids[0] != op.id or user.opcode not in SLICES | {"dynamic-update-slice"}
            else _bytes(user.shape) * (user not in updates)
            for user in users
        ]
        return min(sum(parts), _bytes(op.shape))

    unwritten = sum(_bytes(op.shape) - _bytes(ops[op.operand_ids[1]].shape) for op in updates)
    parameters = [op for op in ops.values() if op.opcode == "parameter"]
    return sum(map(read, parameters)) + _bytes(ops[fusion.root_id].shape) - unwritten


def _bytes(shape):
    name = xla_data_pb2.PrimitiveType.Name(shape.element_type)
    if name == "TUPLE":
        return sum(map(_bytes, shape.tuple_shapes))
    return math.prod(shape.dimensions) * (1 if name == "PRED" else int(name.lstrip("BFSU")) // 8)
