"""Which steps of `scan_groups` XLA can be trusted to run as a loop.

In a loop, XLA pads each group to the size of all of them together, which many stock ops get wrong.
"""

import warnings

import tensorflow as tf

from tf_ops._tensorflow.varying_sizes import doubtful_operations, is_wrong_at_any_size

# Each unrolled group takes time to compile.
_MOST_GROUPS_TO_UNROLL = 256


def must_unroll(step: tf.Graph, splits: tf.Tensor) -> bool:
    """Whether to give each group a static size. Raises if that is needed and cannot be done."""
    doubtful = doubtful_operations(step.get_operations())
    if not doubtful:
        return False
    if any(map(is_wrong_at_any_size, doubtful)):
        raise ValueError(
            f"Under XLA, TensorFlow {tf.__version__} can get a sort in `scan_groups` wrong. Use "
            "jit_compile=False, or a newer version."
        )
    names, entries = ", ".join(sorted({op.type for op in doubtful})), splits.shape[0]
    if entries is None or entries - 1 > _MOST_GROUPS_TO_UNROLL:
        raise ValueError(
            "Under XLA, `scan_groups` pads each group, and some ops take that padding for data. "
            f"Use jit_compile=False, or a fixed number of groups, up to {_MOST_GROUPS_TO_UNROLL}. "
            f"Received: an `fn` that applies {names} to a group"
        )
    if tf.get_static_value(splits) is None:
        warnings.warn(
            f"`scan_groups` is unrolled, as XLA may get {names} wrong on a group whose size "
            "varies. It will be compiled again for each new set of group sizes.",
            RuntimeWarning,
            stacklevel=3,
        )
    return True
