"""Calls of the native ops, drawn from their specs."""

import numpy as np
import tensorflow as tf

from tests import op_specs
from tf_ops._tensorflow.library import SPECS, raw_ops


def draws(name, count):
    """Functions of one op, with their float64 operands."""
    random, op = np.random.default_rng(0), getattr(raw_ops, op_specs.python_name(SPECS[name]))

    def draw():
        operands, attributes = op_specs.draw_call(
            SPECS[name], random, lambda shape, scale: random.uniform(-scale, scale, shape)
        )
        operands = tf.nest.map_structure(tf.constant, operands)
        return lambda operands: op(**operands, **attributes), operands

    return (draw() for _ in range(count))
