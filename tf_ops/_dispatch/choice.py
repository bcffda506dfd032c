"""Whether new ops are to be the native kernels, or their portable forms of stock ops."""

import contextlib
import contextvars
import functools
import warnings
from collections.abc import Iterator

import tensorflow as tf

from tf_ops._dispatch import trial
from tf_ops._tensorflow import converters, library, private

# Whether `native()` or `portable()` was entered last.
_wants_native: contextvars.ContextVar[bool | None] = contextvars.ContextVar("form", default=None)
_open_choices: list[bool] = []  # Of all threads.


def is_native(*ops: str) -> bool:
    """Whether these ops, if they are created now, are to be the custom ones."""
    if not library.IS_NATIVE:
        return False
    if _open_choices and (chosen := _explicit_choice()) is not None:
        return chosen
    if private.is_saving():  # What is saved may run on another machine.
        return True
    if why := trial.why_the_gpu_is_unserved(*ops):
        _warn_of_unserved_gpu(why)
    return why is None


def portable() -> contextlib.AbstractContextManager[None]:
    """A context in which this package emits only stock TensorFlow ops.

    The choice is made when an op is created, so a `tf.function` keeps the form it was traced in.

    >>> with tf_ops.portable():
    ...     tf_ops.cummax([1.0, 3.0, 2.0]).numpy()
    array([1., 3., 3.], dtype=float32)

    Returns:
        A context manager, for a `with` statement.
    """
    return _choose(wants_native=False)


def native() -> contextlib.AbstractContextManager[None]:
    """A context that emits the custom ops wherever the library is installed."""
    return _choose(wants_native=True)


@contextlib.contextmanager
def _choose(wants_native: bool) -> Iterator[None]:
    token = _wants_native.set(wants_native)
    _open_choices.append(wants_native)
    try:
        with converters.expecting_a_converter(not wants_native):
            yield
    finally:
        _open_choices.remove(wants_native)
        _wants_native.reset(token)


def _explicit_choice() -> bool | None:
    if (chosen := _wants_native.get()) is not None:
        return chosen
    # MirroredStrategy traces replicas in threads of its own, which inherit no context variable.
    if tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context():
        return next(reversed(_open_choices), None)
    return None


@functools.cache
def _warn_of_unserved_gpu(why: str) -> None:
    warnings.warn(
        "keras-scan cannot use this GPU, so the ops concerned run in their portable forms, which "
        f"are right but slower. {why}",
        RuntimeWarning,
        stacklevel=4,
    )
