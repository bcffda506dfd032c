"""Scans, a linear recurrence and channel selection for TensorFlow, with exact dense gradients.

Importing this package loads the native library, so a SavedModel that uses its ops then loads.
"""

from tf_ops import _gradients, _vectorization  # noqa: F401  They register themselves.
from tf_ops._backend import portable
from tf_ops._library import build_info
from tf_ops._ragged_scan import ragged_scan
from tf_ops._recurrence import linear_recurrence
from tf_ops._scan_groups import scan_groups
from tf_ops._scans import cumlogsumexp, cummax, cummin, cumprod, cumsum
from tf_ops._selection import select_channels

__all__ = [
    "build_info",
    "cumlogsumexp",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "linear_recurrence",
    "portable",
    "ragged_scan",
    "scan_groups",
    "select_channels",
]
