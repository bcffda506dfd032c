"""Which stock ops XLA can be trusted with, on a tensor whose first size is decided by data.

XLA pads such a tensor to its largest possible size, and tracks its true one. Many stock ops then
take the padding for data, with no error, and some do so only beside certain others. So only ops
that have been right in every test are trusted: see tests/ops/stock_steps.py.
"""

import tensorflow as tf

from tf_ops._tensorflow.graphs import with_inner_operations

_SERIES = tuple(map(int, tf.__version__.split(".")[:2]))

# Right on a padded tensor, and so are their gradients.
_SOUND = frozenset(
    """
    Abs Acos AddN AddV2 Asin Asinh Atan Atan2 BiasAdd Cast Ceil Cos Cosh DivNoNan Elu Equal Erf Erfc
    Exp Expm1 Floor Greater GreaterEqual IsFinite IsNan LeakyRelu Less LessEqual Log Log1p
    LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul MulNoNan Neg NotEqual Pow RealDiv Reciprocal
    Relu Relu6 Round Rsqrt SelectV2 Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square
    SquaredDifference Sub Tan Tanh
    All Any ArgMax ArgMin BatchMatMulV2 Einsum L2Loss LogSoftmax MatMul Max Mean Min Prod Softmax
    SparseSoftmaxCrossEntropyWithLogits Sum
    BroadcastTo ExpandDims Identity IdentityN Placeholder Reshape Shape Size Squeeze StopGradient
    OneHot Transpose ZerosLike
    KerasScan>IndexedScan KerasScan>LinearRecurrence KerasScan>LinearRecurrenceV2 KerasScan>Scan
    KerasScan>ScanV2 KerasScan>SelectChannels
    If PartitionedCall StatefulPartitionedCall StatelessIf
    """.split()  # noqa: SIM905
)
if _SERIES < (2, 22):  # The gradient of a product over every axis is wrong.
    _SOUND -= {"Prod"}


def is_wrong_at_any_size(op: tf.Operation) -> bool:
    """TensorFlow 2.20 miscompiles a sort in a function of unknown sizes that is differentiated."""
    return _SERIES < (2, 21) and op.type == "TopKV2"


def doubtful_operations(operations: list[tf.Operation]) -> list[tf.Operation]:
    return list(filter(_is_doubtful, with_inner_operations(operations)))


def _is_doubtful(op: tf.Operation) -> bool:
    if op.type in _SOUND:
        return False
    if op.type == "StridedSlice" and _takes_all_steps_or_counts_from_the_start(op):
        return False
    if op.type in ("GatherV2", "ResourceGather") and _is_static(op.inputs[0]):  # From a table.
        return False
    return not all(map(_is_static, [*op.inputs, *op.outputs]))


def _is_static(tensor: tf.Tensor) -> bool:
    return bool(tensor.dtype == tf.resource or tensor.shape.is_fully_defined())


def _takes_all_steps_or_counts_from_the_start(op: tf.Operation) -> bool:
    strides = tf.get_static_value(op.inputs[3])
    if strides is None or not op.inputs[0].shape[1:].is_fully_defined():
        return False
    if (index := _first_index(op)) is not None:
        return index >= 0
    if op.get_attr("ellipsis_mask") & 1:
        sliced_axes = len(strides) - 1 - op.get_attr("new_axis_mask").bit_count()
        return bool(sliced_axes < op.inputs[0].shape.rank)
    return bool(op.get_attr("begin_mask") & op.get_attr("end_mask") & 1 and strides[0] == 1)


def _first_index(op: tf.Operation) -> int | None:
    """The constant that a slice indexes its first axis with, if it does."""
    begin = tf.get_static_value(op.inputs[1])
    return int(begin[0]) if begin is not None and op.get_attr("shrink_axis_mask") & 1 else None
