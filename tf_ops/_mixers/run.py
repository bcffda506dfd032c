"""run_over_rows."""

import tensorflow as tf

from _keras_scan.segments import Segments
from tf_ops._dispatch import choice
from tf_ops._mixers import native
from tf_ops._mixers.head_flags import Operands
from tf_ops._tensorflow import private


def run_over_rows(op: str, segments: Segments, operands: Operands) -> tuple[tf.Tensor, tf.Tensor]:
    """The `y` and `final_state` of MatrixRecurrence, DeltaRule, SelectiveScan or CausalConv."""
    if choice.is_native(op) and not private.tangents_of(list(operands.values())):
        y, final_state = native.run(op, segments, operands)
        return y, final_state
    return native.PORTABLE_FORMS[op](segments, operands)
