"""Stacks of batches with any number of rows, for loops in a graph.

Unlike reading a TensorArray by index, pushing and popping have gradients that take linear time.
"""

import tensorflow as tf

from tf_ops._tensorflow.graphs import on_host


def any_rows(like: tf.Tensor) -> tf.TensorShape:
    return tf.TensorShape([None]) + like.shape[1:]


def _element_shape(like: tf.Tensor) -> tf.Tensor:
    if not like.shape.rank:
        return tf.constant(-1)
    return tf.constant([-1 if size is None else size for size in any_rows(like)])


def empty(like: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.EmptyTensorList(
        element_shape=_element_shape(like), max_num_elements=-1, element_dtype=like.dtype
    )


def split(values: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    with on_host():
        lengths = tf.cast(sizes, tf.int64)
    return tf.raw_ops.TensorListSplit(
        tensor=values, element_shape=_element_shape(values), lengths=lengths
    )


def pop(stack: tf.Tensor, like: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    stack, batch = tf.raw_ops.TensorListPopBack(
        input_handle=stack, element_shape=_element_shape(like), element_dtype=like.dtype
    )
    batch.set_shape(any_rows(like))
    return stack, batch


def concat(stack: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    with on_host():
        unknown_sizes = tf.zeros([0], tf.int64)
    joined, _ = tf.raw_ops.TensorListConcatV2(
        input_handle=stack,
        element_shape=_element_shape(like),
        leading_dims=unknown_sizes,
        element_dtype=like.dtype,
    )
    joined.set_shape(any_rows(like))
    return joined


def push(stack: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorListPushBack(input_handle=stack, tensor=batch)
