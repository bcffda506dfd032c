"""run_over_rows."""

import tensorflow as tf

from tf_ops._forms import choice
from tf_ops._mixers import native
from tf_ops._mixers.layout import Layout, Operands
from tf_ops._tensorflow import private


def run_over_rows(op: str, layout: Layout, operands: Operands) -> tuple[tf.Tensor, tf.Tensor]:
    """The `y` and `final_state` of MatrixRecurrence, DeltaRule, SelectiveScan or CausalConv."""
    if choice.is_native() and not private.tangents_of(list(operands.values())):
        y, final_state = native.run(op, layout, operands)
        return y, final_state
    return native.PORTABLE_FORMS[op](layout, operands)
