"""Stock ops as steps of `scan_groups`: each takes a group g, (steps, 3), and a carry h, (3,)."""

import keras
import numpy as np
import tensorflow as tf

import tf_ops

W = tf.constant(np.cos(np.arange(9)).reshape(3, 3), tf.float32)


def size(g):
    return tf.shape(g)[0]


def ids(g):
    return tf.cast(g[:, 0] > 0, tf.int32)


def on_sum(op):
    return lambda g, h: op(g + h)


def on_fraction(op):
    return lambda g, h: op(0.1 + 0.8 * tf.sigmoid(g + h))


def binary(op):
    return lambda g, h: op(tf.exp(g), tf.exp(h))


def masked_by(compare):
    return lambda g, h: tf.where(compare(g, h), g, h)


def reductions(name, op):
    return {f"{name}_{axis}": lambda g, h, axis=axis: op(g + h, axis) for axis in (0, 1, None)}


M, NN = tf.math, tf.nn
ELEMENTWISE = {
    **{
        op.__name__: on_sum(op)
        for op in [
            *(tf.abs, tf.negative, tf.square, tf.exp, M.expm1, tf.sin, tf.cos, tf.atan, tf.sinh),
            *(tf.cosh, tf.asinh, tf.tanh, tf.sigmoid, M.erf, M.erfc, tf.floor, M.ceil, tf.round),
            *(tf.sign, NN.relu, NN.relu6, NN.elu, NN.selu, NN.leaky_relu, NN.gelu, NN.softplus),
            *(NN.softsign, NN.silu, M.log_sigmoid, tf.identity, tf.stop_gradient),
        ]
    },
    **{
        op.__name__: on_fraction(op)
        for op in [M.log, M.log1p, tf.sqrt, M.rsqrt, M.reciprocal, tf.tan, tf.asin, tf.acos]
    },
    **{
        op.__name__: binary(op)
        for op in [
            *(tf.subtract, tf.multiply, tf.divide, tf.pow, tf.maximum, tf.minimum, tf.atan2),
            *(M.squared_difference, M.divide_no_nan, M.multiply_no_nan, NN.bias_add),
        ]
    },
    **{
        op.__name__: masked_by(op)
        for op in [tf.less, tf.less_equal, tf.greater, tf.greater_equal, tf.equal, tf.not_equal]
    },
    "logic": masked_by(lambda g, h: ((g > 0) & (g > h)) | ~M.is_finite(g) | M.is_nan(g)),
    "cast": lambda g, h: tf.cast(tf.cast(g * h, tf.float64), tf.float32),
    "clip": lambda g, h: tf.clip_by_value(g + h, -0.5, 0.5),
    "add_n": lambda g, h: tf.add_n([g, g * h]),
}

REDUCING = {
    **reductions("sum", tf.reduce_sum),
    **reductions("mean", tf.reduce_mean),
    **reductions("max", tf.reduce_max),
    **reductions("min", tf.reduce_min),
    **reductions("logsumexp", tf.reduce_logsumexp),
    "variance": lambda g, h: M.reduce_variance(g * h, 0),
    "norm": lambda g, h: tf.norm(g + h, axis=0),
    "l2_loss": lambda g, h: NN.l2_loss(g + h),
    "l2_normalize": lambda g, h: M.l2_normalize(g + h, 0),
    "any": lambda g, h: h * tf.cast(tf.reduce_any(g > 1, 0), h.dtype),
    "all": lambda g, h: h * tf.cast(tf.reduce_all(g > -1, 0), h.dtype),
    "argmax": lambda g, h: h * tf.cast(tf.argmax(g - 9, 0), h.dtype),
    "argmin": lambda g, h: h * tf.cast(tf.argmin(g + 9, 0), h.dtype),
    "softmax_0": lambda g, h: NN.softmax(g * h, 0),
    "softmax_1": lambda g, h: NN.softmax(g * h),
    "softmax_of_vector": lambda g, h: NN.softmax(tf.reduce_sum(g * h, 1)),
    "log_softmax_0": lambda g, h: NN.log_softmax(g * h, 0),
    "log_softmax_1": lambda g, h: NN.log_softmax(g * h),
    "cross_entropy": lambda g, h: NN.sparse_softmax_cross_entropy_with_logits(ids(g), g * h),
    "matmul": lambda g, h: g @ W + h,
    "matvec": lambda g, h: tf.linalg.matvec(g, h),
    "gram": lambda g, h: tf.matmul(g, g + h, transpose_a=True),
    "attention": lambda g, h: NN.softmax(tf.matmul(g * h, g, transpose_b=True)) @ g,
    "batch_matmul": lambda g, h: tf.expand_dims(g + h, 0) @ W[None],
    "einsum": lambda g, h: tf.einsum("ti,tj->ij", g, g + h),
    "tensordot": lambda g, h: tf.tensordot(g, h, 1),
    "layer_norm": lambda g, h: keras.ops.layer_normalization(g * h),
}

PRODUCTS = reductions("prod", tf.reduce_prod)

OURS = {
    "our_cumsum": lambda g, h: tf_ops.cumsum(g + h, reverse=True),
    "our_cummax": lambda g, h: tf_ops.cummax(g + h, reverse=True),
    "our_recurrence": lambda g, h: tf_ops.linear_recurrence(
        tf.tanh(g), g, 0, True, initial_state=h
    ),
    "our_recurrence_of_one_gate": lambda g, h: tf_ops.linear_recurrence(tf.tanh(h), g, 0),
    "our_selection": lambda g, h: tf_ops.select_channels(g + h, [2, 0]),
    "our_selection_of_last": lambda g, h: tf_ops.select_channels(g + h, [-1], 0),
    "our_cumprod_from_a_state": lambda g, h: tf_ops.cumprod(g + h, reverse=True, initial_state=h),
    "our_indices": lambda g, h: (
        g * tf.cast(tf_ops.cummin(g + h, reverse=True, return_indices=True)[1], g.dtype)
    ),
}

ALONG_THE_STEPS = {
    "cumsum": lambda g, h: tf.cumsum(g + h),
    "cumsum_exclusive": lambda g, h: tf.cumsum(g + h, exclusive=True),
    "cumsum_reversed": lambda g, h: tf.cumsum(g + h, reverse=True),
    "cumprod": lambda g, h: M.cumprod(g + h),
    "cumprod_reversed": lambda g, h: M.cumprod(g + h, reverse=True),
    "cumulative_logsumexp": lambda g, h: M.cumulative_logsumexp(g + h),
    "reverse": lambda g, h: tf.reverse(g + h, [0]),
    "reverse_features": lambda g, h: tf.reverse(g + h, [1]),
    "roll": lambda g, h: tf.roll(g + h, 1, 0),
    "sort": lambda g, h: tf.sort(g + h, 0),
    "top_k": lambda g, h: M.top_k(tf.transpose(g + h) - 9).values,
    "conv1d": lambda g, h: NN.conv1d((g + h)[None], tf.stack([W] * 3), 1, "SAME")[0],
    "max_pool": lambda g, h: NN.max_pool1d((g + h)[None] - 9, 2, 1, "SAME")[0],
    "avg_pool": lambda g, h: NN.avg_pool1d((g + h)[None], 2, 1, "SAME")[0],
    "band_part": lambda g, h: tf.linalg.band_part(tf.matmul(g + h, g, transpose_b=True), -1, 0),
    "diag_part": lambda g, h: tf.linalg.diag_part(tf.matmul(g + h, g, transpose_b=True)),
}

INDEXING = {
    "first": lambda g, h: g[0] * h,
    "last": lambda g, h: g[-1] * h,
    "last_by_size": lambda g, h: g[size(g) - 1] * h,
    "head": lambda g, h: g[:2] * h,
    "tail": lambda g, h: g[1:] * h,
    "last_as_slice": lambda g, h: g[-1:] * h,
    "sum_of_last": lambda g, h: tf.reduce_sum(g[-1:]) * h,
    "all_but_last": lambda g, h: g[:-1] * h,
    "differences": lambda g, h: (g[1:] - g[:-1]) * h,
    "every_other": lambda g, h: g[::2] * h,
    "backwards": lambda g, h: g[::-1] * h,
    "column": lambda g, h: (g + h)[:, -1],
    "columns": lambda g, h: (g + h)[..., 1:],
    "last_of_vector": lambda g, h: g[:, 0][..., -1] * h,
    "new_axis": lambda g, h: g[:, None] * h[:, None],
    "slice": lambda g, h: tf.slice(g + h, [1, 0], [-1, 2]),
    "gather_first": lambda g, h: tf.gather(g + h, 0),
    "gather_last": lambda g, h: tf.gather(g + h, size(g) - 1),
    "gather_at_argmax": lambda g, h: tf.gather(g + h, tf.argmax(g[:, 0])),
    "gather_features": lambda g, h: tf.gather(g + h, [2, 0], axis=1),
    "look_up": lambda g, h: tf.gather(W * h, ids(g)),
    "gather_nd": lambda g, h: tf.gather_nd(g + h, [[0, 1]]),
    "segment_sum": lambda g, h: M.unsorted_segment_sum(g + h, ids(g), 2),
    "segment_max": lambda g, h: tf.maximum(M.unsorted_segment_max(g + h, ids(g), 2), -9),
    "one_hot": lambda g, h: tf.one_hot(ids(g), 3) * h,
    "boolean_mask": lambda g, h: tf.boolean_mask(g + h, g[:, 0] > 0),
    "scatter_update": lambda g, h: tf.tensor_scatter_nd_update(g, [[0]], [h]),
    "scatter_add": lambda g, h: tf.tensor_scatter_nd_add(W * h, ids(g)[:, None], g),
}

SHAPING = {
    "concat_after": lambda g, h: tf.concat([g, [h]], 0),
    "concat_before": lambda g, h: tf.concat([[h], g], 0),
    "concat_twice": lambda g, h: tf.concat([g, g + h], 0),
    "concat_features": lambda g, h: tf.concat([g, g + h], 1),
    "stack": lambda g, h: tf.stack([g, g + h], 1),
    "stack_first": lambda g, h: tf.stack([g, g + h]),
    "unstack": lambda g, h: tf.unstack(g + h, 3, axis=1)[1],
    "split": lambda g, h: tf.split(g + h, 3, 1)[2],
    "split_unevenly": lambda g, h: tf.split(g + h, [1, 2], 1)[1],
    "split_steps": lambda g, h: tf.split(g + h, [-1, 1])[1],
    "pad": lambda g, h: tf.pad(g + h, [[1, 1], [0, 0]]),
    "pad_features": lambda g, h: tf.pad(g + h, [[0, 0], [1, 1]]),
    "mirror_pad": lambda g, h: tf.pad(g + h, [[1, 1], [0, 0]], "SYMMETRIC"),
    "tile": lambda g, h: tf.tile(g + h, [2, 1]),
    "tile_carry": lambda g, h: tf.tile([h], [size(g), 1]) * g,
    "repeat": lambda g, h: tf.repeat(g + h, 2, 0),
    "transpose": lambda g, h: tf.transpose(g + h),
    "flatten": lambda g, h: tf.reshape(g + h, [-1]),
    "flatten_transposed": lambda g, h: tf.reshape(tf.transpose(g + h), [-1]),
    "reshape": lambda g, h: tf.reshape(g + h, [-1, 1, 3]),
    "expand_dims": lambda g, h: tf.expand_dims(g + h, 0),
    "squeeze": lambda g, h: tf.squeeze((g + h)[:, :1], 1),
    "broadcast_to": lambda g, h: tf.broadcast_to(h, tf.shape(g)),
    "zeros_like": lambda g, h: tf.zeros_like(g) + h,
    "ones_like": lambda g, h: tf.ones_like(g),
    "fill": lambda g, h: tf.fill([size(g)], h[0]),
    "range": lambda g, h: tf.cast(tf.range(size(g)), g.dtype)[:, None] * g * h,
    "size": lambda g, h: h * tf.cast(tf.size(g), h.dtype),
    "eye": lambda g, h: tf.eye(size(g)) @ (g + h),
}

CONTROL_FLOW = {
    "cond": lambda g, h: tf.cond(size(g) > 2, lambda: tf.reduce_sum(g, 0), lambda: h),
    "cond_on_last": lambda g, h: tf.cond(size(g) > 0, lambda: g[-1] * h, lambda: h),
    "function": tf.function(lambda g, h: tf.tanh(g + h)),
    "function_on_last": tf.function(lambda g, h: g[-1] * h),
    "map_fn": lambda g, h: tf.map_fn(lambda row: row * h, g),
}
