"""Mamba-2 and the delta rule in chunks: their portable form, and what a GPU runs."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_ops
from _keras_scan.chunks.form import FOR_A_CPU, FOR_A_GPU
from _keras_scan.chunks.layout import Layout
from _keras_scan.segments import Segments
from tests import modes
from tests.ops.mixer_cases import TOLERANCES, Case
from tests.support import assert_equal, examples, flat, needs_native_build, op_types, thorough
from tf_ops._mixers import arrays

each_kind = pytest.mark.parametrize("kind", ["linear", "delta_rule"])
each_form = pytest.mark.parametrize("form", [modes.portable, modes.as_on_gpu])


@st.composite
def cases(draw, kind):
    one_of = lambda *options: draw(st.sampled_from(options))  # noqa: E731
    groups, is_dense = one_of(1, 2), draw(st.booleans())
    lengths = [one_of(0, 1, 2, 15, 17, 33, 64, 65, 140) for _ in range(one_of(1, 2, 4))]
    sizes = {
        "groups": groups,
        "heads": groups * one_of(1, 2),
        "keys": one_of(1, 3),
        "values": one_of(1, 4),
        "decay": one_of(None, "fixed", "head", "head"),
    }
    lengths = [lengths[0]] * len(lengths) if is_dense else lengths
    options = draw(st.booleans()), is_dense * one_of(0, 3, 50), one_of(*TOLERANCES)
    return Case(kind, lengths, sizes, *options, has_state=draw(st.booleans()))


@each_kind
@each_form
@settings(max_examples=examples(8))
@given(data=st.data())
def test_values_and_gradients(kind, form, data):
    data.draw(cases(kind)).check(form)


@each_kind
@each_form
def test_many_short_rows_in_several_lanes_and_no_rows(kind, form):
    Case(kind, [3, 0, 9, 1, 0, 0, 4] * 8, reverse=True).check(form)
    for lengths in ([0, 0], []):
        Case(kind, lengths).check(form)


@pytest.mark.thorough
@each_kind
@pytest.mark.parametrize(
    "mode", [modes.portable_graph, modes.portable_xla, modes.as_on_gpu_graph, modes.as_on_gpu_xla]
)
def test_rows_of_several_chunks_with_sizes_that_are_known_late(kind, mode):
    if (kind == "linear") == ("xla" in mode.__name__):
        Case(kind, [70, 0, 3, 140, 1], reverse=True).check(mode)
    else:
        Case(kind, [75, 75], segment_length=20).check(mode)


@each_kind
@each_form
def test_very_strong_decays_beside_very_weak_ones(kind, form):
    case = Case(kind, [150], dtype="float32")
    logs = case.given["log_decay"]
    logs[:] = np.random.default_rng(1).choice(
        np.float32([-np.inf, -1e30, -1e4, -30, -1e-3, 0.1]), logs.shape, p=[0.01] * 4 + [0.9, 0.06]
    )
    case.check(form)
    assert not flat(form(case.differentiate)(case.tensors())[1]["log_decay"])[logs < -1e3].any()


@each_form
@pytest.mark.parametrize("beta", [1, 2])
def test_one_key_again_and_again(form, beta):
    """The powers of its triangular matrix reach 1e18 and beyond, and would cancel."""
    case = Case("delta_rule", [128], {"decay": None}, dtype="float32")
    case.given["k"][:], case.given["beta"][:] = [0, 1, 0], beta
    case.check(form)


@each_form
def test_a_graph_too_keeps_a_state_through_a_decay_that_underflows(form):
    ones = tf.ones([1, 8, 1, 4])

    @tf.function
    def run(state):
        return tf_ops.matrix_recurrence(ones, 0 * ones, ones, [-12.0], initial_state=state)

    y, state = form(run)(tf.fill([1, 1, 4, 4], 1e30))
    np.testing.assert_allclose([y[0, -1, 0, 0] / 4, state[0, 0, 0, 0]], 1e30 * np.exp(-96), 1e-5)


def packed(kind, dtype="float64"):
    """Three segments. The second starts within a chunk, and ends within a later one."""
    case = Case(kind, [110], dtype=dtype)
    case.ids = np.repeat([0, 1, 2], [10, 70, 30])
    return case


@each_kind
@each_form
@pytest.mark.parametrize("fault", [np.nan, *thorough(np.inf)])
def test_a_fault_spoils_what_follows_in_its_segment_and_nothing_else(kind, form, fault):
    """With no gradient for the spoiled outputs, even the earlier steps' gradients are unchanged."""
    step, others = 20, np.r_[:20, 80:110]

    def outcome(name=None):
        case = packed(kind)
        case.cotangents[0][step:80] = 0
        if name:
            case.given[name][step] = fault
        return form(case.differentiate)(case.tensors())

    (clean_y, clean_state), clean = outcome()
    for name in set(clean) - {"initial_state"}:
        (y, state), gradients = outcome(name)
        assert not np.isfinite(y[step : step + 1 if name == "q" else 80]).any(), name
        assert_equal(flat(y)[others], flat(clean_y)[others])
        assert_equal(state, clean_state)
        for source, gradient in gradients.items():
            kept = slice(None) if source == "initial_state" else others
            assert_equal(flat(gradient)[kept], flat(clean[source])[kept])


@each_kind
@each_form
def test_a_fault_in_a_gradient_spoils_only_what_came_before_in_its_segment(kind, form):
    case, others = packed(kind), np.r_[:10, 71:110]
    _, clean = form(case.differentiate)(case.tensors())
    case.cotangents[0][70] = np.inf
    _, gradients = form(case.differentiate)(case.tensors())
    assert not np.isfinite(gradients["v"][10:71]).any()
    assert_equal(gradients.pop("initial_state"), clean["initial_state"])
    for name, gradient in gradients.items():
        assert_equal(flat(gradient)[others], flat(clean[name])[others])


@each_kind
@each_form
@pytest.mark.parametrize(("name", "factor"), [("k", 1e19), ("v", 3e37), ("log_decay", -400)])
def test_an_overflow_stays_in_its_segment_too(kind, form, name, factor):
    case, others = packed(kind, "float32"), np.r_[:10, 80:110]
    case.given["q"][20:80] *= 1e20
    (clean_y, _), clean = form(case.differentiate)(case.tensors())
    case.given[name][20:80] *= factor
    (y, _), gradients = form(case.differentiate)(case.tensors())
    assert not np.isfinite(y).all() and np.isfinite(case.tensors()[name]).all()
    assert_equal(flat(y)[np.r_[:20, 80:110]], flat(clean_y)[np.r_[:20, 80:110]])
    for source in set(gradients) - {"initial_state"}:
        assert_equal(flat(gradients[source])[others], flat(clean[source])[others])


LENGTHS = {
    "one step": [1] * 50,
    "short": [1, 2, 3] * 300,
    "empty": [0] * 5000 + [700] + [0] * 5000,
    "one long among short": [4000] + [1] * 4000,
    "just over a chunk": [65] * 20,
}


@pytest.mark.parametrize("tuning", [*FOR_A_CPU.values(), *FOR_A_GPU.values()])
@pytest.mark.parametrize("has_states", [False, True])
@pytest.mark.parametrize("name", LENGTHS)
def test_slots_and_states_are_linear_in_the_steps(name, has_states, tuning):
    lengths = LENGTHS[name]
    steps, splits = sum(lengths), tf.constant(np.cumsum([0, *lengths]))
    for width in {None, lengths[0] if len(set(lengths)) == 1 else None}:
        layout = Layout(arrays, Segments(row_splits=splits, width=width), steps, has_states, tuning)
        assert layout.chunks * layout.size <= 2 * steps + tuning.chunk
        for_rows = 2 * np.count_nonzero(lengths) * has_states
        assert layout.chunks <= 3 * steps // tuning.chunk + 1 + for_rows
        if name == "one step" and has_states:
            assert layout.size == 1


def types_of(mode, kind, length=5, **sizes):
    case = Case(kind, [length] * 2, sizes)
    return op_types(tf.function(mode(case.differentiate)).get_concrete_function(case.tensors()))


@needs_native_build
@each_kind
def test_which_form_runs_where(kind):
    kernels = {"KerasScan>MatrixRecurrenceGrad", "KerasScan>DeltaRuleGrad"}
    assert "BatchMatMulV2" in types_of(modes.as_on_gpu, kind) - kernels
    assert not types_of(modes.as_on_gpu, kind) & kernels
    assert types_of(modes.as_on_gpu, kind, length=1) & kernels
    assert types_of(modes.as_on_gpu, kind, decay="key") & kernels
    portable = types_of(modes.portable, kind)
    assert "BatchMatMulV2" in portable and not any("KerasScan" in op for op in portable)


@each_form
def test_invalid_row_splits_are_refused(form):
    x = tf.RaggedTensor.from_row_splits(tf.ones([3, 1, 1]), [0, 4, 3], validate=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="row_splits must"):
        form(tf_ops.matrix_recurrence)(x, x, x)
