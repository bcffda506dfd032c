"""What holds for every native op, on calls drawn from its spec."""

import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tests import modes
from tests.ops.raw_calls import draws
from tests.support import assert_close, needs_native_build
from tf_ops._kernels.library import SPECS

pytestmark = [needs_native_build, pytest.mark.parametrize("name", SPECS)]


def test_the_definition_matches_the_spec(name):
    definition, spec = op_def_registry.get(name), SPECS[name]
    assert [(given.name, given.number_attr) for given in definition.input_arg] == [
        (operand["name"], operand["count"])
        for operand in spec["operands"]
        if operand["role"] != "live_length"
    ]
    assert {attribute.name for attribute in definition.attr if attribute.type != "type"} == {
        attribute["name"] for attribute in spec["attributes"]
    }


@pytest.mark.parametrize(("mode", "count"), [(modes.xla, 6), (modes.emulated_gpu, 25)])
def test_each_binding_agrees_with_the_cpu_kernel_and_the_shape_function(name, mode, count):
    for run, operands in draws(name, count):
        with tf.device("CPU"):
            expected = tf.nest.flatten(run(operands))
        traced = tf.function(run, autograph=False).get_concrete_function(operands)
        assert [y.shape for y in traced.outputs] == [y.shape for y in expected]
        for actual, wanted in zip(tf.nest.flatten(mode(run)(operands)), expected, strict=True):
            assert_close(actual, wanted, 1e-10)


def test_it_becomes_a_custom_call(name):
    run, operands = next(
        (run, operands)
        for run, operands in draws(name, 25)
        if all(map(tf.size, tf.nest.flatten(run(operands))))
    )
    text = modes.xla(run).experimental_get_compiler_ir(operands)("optimized_hlo")
    assert f'custom_call_target="{name.replace(">", "")}"' in text
