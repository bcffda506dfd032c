"""Which steps of `scan_groups` XLA can be trusted to run as a loop.

In a loop, XLA pads each group to the size of all of them together, which many stock ops get wrong.
"""

import warnings

import tensorflow as tf

from tf_ops._tensorflow.varying_sizes import (
    doubtful_operations,
    indexes_from_the_end,
    is_wrong_at_any_size,
)

# Each unrolled group takes time to compile.
_MOST_GROUPS_TO_UNROLL = 256


def must_unroll(step: tf.Graph, splits: tf.Tensor) -> bool:
    """Whether to give each group a static size. If that cannot be done, it raises or warns."""
    doubtful = doubtful_operations(step.get_operations())
    if not doubtful:
        return False
    if any(map(is_wrong_at_any_size, doubtful)):
        _warn(
            f"Under XLA, `scan_groups` may give wrong values or gradients: `fn` sorts, which "
            f"TensorFlow {tf.__version__} can get wrong. Use jit_compile=False, or a newer version."
        )
    names, entries = ", ".join(sorted({op.type for op in doubtful})), splits.shape[0]
    if entries is not None and entries - 1 <= _MOST_GROUPS_TO_UNROLL:
        if tf.get_static_value(splits) is None:
            _warn(
                f"`scan_groups` is unrolled, as XLA may get {names} wrong on a group whose size "
                "varies. It will be compiled again for each new set of group sizes."
            )
        return True
    remedy = f"Use jit_compile=False, or a fixed number of groups, up to {_MOST_GROUPS_TO_UNROLL}."
    if any(map(indexes_from_the_end, doubtful)):
        raise ValueError(
            "Under XLA, a negative index into a group of `scan_groups` reads its padding. "
            f"{remedy} Received: an `fn` with an index such as `group[-1]`"
        )
    _warn(
        f"Under XLA, `scan_groups` may give wrong values or gradients: `fn` applies {names} to a "
        f"group whose size varies, which XLA is not known to get right. {remedy}"
    )
    return False


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)
