"""What the stand-in saw."""

import collections
import contextlib
import ctypes
import dataclasses

import tensorflow as tf


@dataclasses.dataclass
class Events:
    to_host: int = 0
    to_device: int = 0
    compiled: int = 0
    # By the name of one of our ops, or "stock": the GPUs and streams that it was launched on.
    launches: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(set))
    # The op and the GPU of each call of a trial.
    trials: set = dataclasses.field(default_factory=set)

    @property
    def copies(self):
        return self.to_host, self.to_device


def _take():
    tf.test.experimental.sync_devices()
    take = ctypes.CDLL("libcuda.so.1").StandInTakeEvents
    take.restype = ctypes.c_char_p
    return [line.split() for line in take().decode().splitlines()]


def reserved_bytes(gpu):
    reserved = ctypes.CDLL("libcuda.so.1").StandInReservedBytes
    reserved.restype = ctypes.c_size_t
    return reserved(gpu)


@contextlib.contextmanager
def recording():
    """Gives Events, which are filled in afterwards."""
    _take()
    yield (events := Events())
    for kind, *details in _take():
        if kind == "launch":
            kernel, gpu, stream = details
            events.launches[kernel].add((int(gpu), stream))
        elif kind == "tried":
            events.trials.add((details[0], int(details[1])))
        else:
            setattr(events, kind, getattr(events, kind) + 1)
