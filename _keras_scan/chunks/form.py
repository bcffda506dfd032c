"""How to run the chunks, which depends on the device."""

from typing import Any, NamedTuple

from _keras_scan.arrays import Arrays


class Tuning(NamedTuple):
    chunk: int  # The most steps in one.
    # How many times as long as the longest row a lane is. Shorter lanes take fewer rounds, and have
    # more padding. With None there is one lane, and no loop.
    lane: int | None


class Form(NamedTuple):
    xp: Arrays
    product_type: str  # What the factors of matrix products are rounded to.
    tuning: Tuning
    recurrence: Any = None  # On a GPU, the linear one of `Scans`.


# By the op. A CPU's were timed. A GPU's chunk is that of Mamba-2 and flash-linear-attention.
FOR_A_CPU = {"MatrixRecurrence": Tuning(64, 8), "DeltaRule": Tuning(32, 4)}
FOR_A_GPU = {"MatrixRecurrence": Tuning(64, None), "DeltaRule": Tuning(64, 1)}
