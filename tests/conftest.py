import os

import pytest

ON_JAX = os.environ.get("KERAS_BACKEND") == "jax"

pytest.register_assert_rewrite("tests.decoding")

pytest_plugins = ["tests.on_jax.environment" if ON_JAX else "tests.on_tensorflow"]
collect_ignore = ["layers", "ops", "project", "released", "stand_in"] if ON_JAX else ["on_jax"]


@pytest.fixture(autouse=True)
def fresh_keras():
    import keras  # Not before the plugin has had its say.

    keras.config.disable_interactive_logging()
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")
