"""The settings and fixtures of the tests that run on TensorFlow."""

import pytest
import tensorflow as tf
from hypothesis import HealthCheck, settings

from _keras_scan.installed import kernels
from tests import modes
from tests.support import IS_NATIVE, USUAL_EXAMPLES, examples, needs_native_build, thorough

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=examples(USUAL_EXAMPLES),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

tf.get_logger().setLevel("ERROR")  # The tests retrace on purpose.
tf.debugging.disable_traceback_filtering()  # It slows every op, and hides frames of a failure.
tf.config.experimental.enable_tensor_float_32_execution(False)


@pytest.fixture(params=modes.ALL)
def every_mode(request):
    """Turns a function of tensors into one that runs in each way that the ops can."""
    return getattr(modes, request.param)


@pytest.fixture(
    params=[*(name for name in modes.ALL if name not in modes.SLOW), *thorough(*modes.SLOW)]
)
def mode(request):
    """The same, but `make test` leaves out the slow ways."""
    return getattr(modes, request.param)


@pytest.fixture(params=["eager", "graph", "xla", "portable"])
def main_mode(request):
    return getattr(modes, request.param)


SIMD_TARGETS = kernels().simd_targets() if IS_NATIVE else []


@pytest.fixture(
    params=[*SIMD_TARGETS[:1], *thorough(*SIMD_TARGETS[1:])]
    or [pytest.param(None, marks=needs_native_build)]
)
def simd_target(request):
    kernels().use_simd_target(request.param)
    with tf.device("CPU"):
        yield request.param
    kernels().use_simd_target("")
