"""run_over_rows."""

import tensorflow as tf

from tf_ops._dispatch import choice
from tf_ops._mixers import native
from tf_ops._mixers.route import Operands, RowRoute
from tf_ops._tensorflow import private


def run_over_rows(op: str, route: RowRoute, operands: Operands) -> tuple[tf.Tensor, tf.Tensor]:
    """The `y` and `final_state` of MatrixRecurrence, DeltaRule, SelectiveScan or CausalConv."""
    if choice.is_native(op) and not private.tangents_of(list(operands.values())):
        y, final_state = native.run(op, route, operands)
        return y, final_state
    return native.PORTABLE_FORMS[op](route, operands)
