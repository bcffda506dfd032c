"""What holds for every native op, on calls drawn from its spec."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tests import modes
from tests.ops.raw_calls import draws
from tests.support import assert_close, needs_native_build
from tf_ops._tensorflow.library import SPECS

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


def boundary_of(spec, operands):
    """A number of steps that no other axis has, and a boundary among them. Or None.

    An op that has no rows is cut between the lines on its first axis.
    """
    splits = tf.nest.flatten(operands.get("row_splits", []))
    if "row_splits" in operands:
        (axis,) = (given["along"] for given in spec["operands"] if given["name"] == "row_splits")
        boundaries = splits[0].numpy() if splits else [0]
    else:
        axis = spec["operands"][0]["shape"][0]
        boundaries = range(next(iter(operands.values())).shape[0] + 1)
    steps, inner = (
        boundaries[-1],
        [boundary for boundary in boundaries if 0 < boundary < boundaries[-1]],
    )
    for given in spec["operands"]:
        for x in tf.nest.flatten(operands.get(given["name"], [])):
            if 0 in x.shape[:1] or list(x.shape).count(steps) > (axis in given["shape"]):
                return None
    others = [
        len(boundaries) - len(splits),
        *(n for s in spec["implied_sizes"] for n in s["by_choice"]),
    ]
    return (steps, inner[0]) if inner and steps not in others else None


@pytest.mark.thorough
@pytest.mark.parametrize("mode", [modes.eager, modes.emulated_gpu])
def test_nan_on_one_side_of_a_boundary_changes_nothing_on_the_other(name, mode):
    cut = ((run, x, boundary_of(SPECS[name], x)) for run, x in draws(name, 2000))
    compared = 0
    for run, operands, (steps, boundary) in itertools.islice((c for c in cut if c[2]), 6):
        for is_dirty in (np.arange(steps) < boundary, np.arange(steps) >= boundary):

            def poisoned(x, steps=steps, is_dirty=is_dirty):
                if not x.dtype.is_floating or steps not in x.shape:
                    return x
                along = [steps if size == steps else 1 for size in x.shape]
                return tf.where(is_dirty.reshape(along), tf.constant(np.nan, x.dtype), x)

            clean, dirty = (
                tf.nest.flatten(mode(run)(given))
                for given in (operands, tf.nest.map_structure(poisoned, operands))
            )
            is_clean = ~is_dirty
            splits = operands.get("row_splits")
            if tf.is_tensor(splits) and not any(steps in y.shape for y in clean):  # Only of rows.
                rows = itertools.pairwise(splits.numpy())
                is_clean = np.array([not is_dirty[slice(*row)].any() for row in rows])
            for before, after in zip(clean, dirty, strict=True):
                if len(is_clean) in before.shape:
                    axis = list(before.shape).index(len(is_clean))
                    kept = [np.compress(is_clean, y, axis) for y in (before, after)]
                    np.testing.assert_allclose(*kept, 1e-12, equal_nan=False)
                    compared += kept[0].size
    assert compared > 0
