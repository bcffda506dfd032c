"""Whether a layer can be given scalar steps."""

import keras
import tensorflow as tf

from tf_ops._for_layers import with_inner_operations

# Ops whose result at one place of a vector depends on other places.
_MIXING_OPS = frozenset(
    """
    ArgMax ArgMin Cumprod Cumsum CumulativeLogsumexp KerasScan>LinearRecurrence KerasScan>Scan
    KerasScan>SelectChannels LogSoftmax Max Mean Min Prod ReverseV2 Roll Softmax Sum TopKV2
    """.split()  # noqa: SIM905
)


def needs_features(layer: keras.layers.Layer, dtype: tf.DType) -> bool:
    """Whether the layer would fail on a batch of scalars, or take that batch for its features."""
    if not dtype.is_floating:  # Tokens.
        return False
    probe = tf.function(lambda x: layer(x, training=False), autograph=False)
    try:
        graph = probe.get_concrete_function(tf.TensorSpec([None], dtype)).graph
    except (ValueError, TypeError, IndexError):
        return True
    return any(
        op.type in _MIXING_OPS and op.inputs[0].dtype.is_floating and op.inputs[0].shape == [None]
        for op in with_inner_operations(graph.get_operations())
    )
