"""Settings that save the tests time and change no result. pytest loads them before TensorFlow."""

import atexit
import gc
import os
import traceback

# Otherwise the garbage collector walks all of TensorFlow again and again.
gc.set_threshold(100_000)
atexit.register(gc.freeze)

# The programs are tiny, and other tests are using the other cores.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")


def pytest_configure(config):
    """TensorFlow records the Python stack of each op that it traces, for its error messages.

    Here all ops share a short one. Without any, `vectorized_map` could not report an error.
    """
    from tensorflow.python.util import tf_stack

    if not config.getoption("fulltrace"):
        outermost_frames = tf_stack.extract_stack(stacklevel=len(traceback.extract_stack()) - 1)
        assert len(outermost_frames) > 0, "TensorFlow crashes on an empty stack."
        tf_stack.extract_stack = lambda stacklevel=1: outermost_frames


def pytest_collection_finish():
    gc.freeze()


def pytest_itemcollected(item):
    """CPython maps and unmaps 16 KiB each time that calls cross the end of a chunk of its stack.

    A large frame gets a chunk of twice its size, and the other half holds all of a test's frames.
    """

    def in_a_large_frame(test=item.runtest):
        test()

    in_a_large_frame.__code__ = in_a_large_frame.__code__.replace(co_stacksize=2**15)
    item.runtest = in_a_large_frame
