"""Settings that save the tests time and change no result. pytest loads them before TensorFlow."""

import atexit
import gc
import os

# Otherwise the garbage collector walks all of TensorFlow again and again.
gc.set_threshold(100_000)
atexit.register(gc.freeze)

# The programs are tiny, and other tests are using the other cores.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")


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
