"""A counted loop that collects its outputs, in ops that LiteRT and ONNX have."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.converters import target_format
from tf_ops._tensorflow.private import overwritten

# (carry, inputs) -> (carry, outputs)
Step = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]
# (states, x) -> (states, outputs), for a loop over rows. It must treat each row on its own.
RowStep = Callable[[Tensors, tf.Tensor], tuple[Tensors, Tensors]]
# An output's sizes in one turn, and its type.
Spec = tuple[list[Any], tf.DType]

# LiteRT copies all that a loop carries at each turn, so one loop would take quadratic time. Nested
# ones each collect a few blocks. These are their sizes: the innermost is entered most often.
_BLOCKS = (1, 16, 128, 1024, 8192)


def loop(
    step: Step, carry: Tensors, inputs: Tensors, turns: Any, specs: list[Spec]
) -> tuple[Tensors, Tensors]:
    """The last carry, and the outputs. Those and the inputs have an entry for each turn."""
    form = _in_blocks if target_format() == "LiteRT" else _with_lists
    return form(step, carry, inputs, turns, specs)


def _in_blocks(
    step: Step, carry: Tensors, inputs: Tensors, turns: Any, specs: list[Spec]
) -> tuple[Tensors, Tensors]:
    def run(carry: Tensors, start: Any, count: Any, blocks: list[int]) -> tuple[Tensors, Tensors]:
        *smaller, block = blocks

        def body(done: tf.Tensor, carry: Tensors, outputs: Tensors) -> tuple[Any, ...]:
            if smaller:
                carry, parts = run(carry, start + done, tf.minimum(count - done, block), smaller)
            else:
                carry, parts = step(carry, [tf.gather(x, start + done) for x in inputs])
                parts = [tf.expand_dims(part, 0) for part in parts]
            pairs = zip(outputs, parts, strict=True)
            return done + block, carry, [overwritten(*pair, done) for pair in pairs]

        blanks = [tf.zeros([count, *sizes], dtype) for sizes, dtype in specs]
        _, carry, outputs = tf.while_loop(lambda done, *_: done < count, body, (0, carry, blanks))
        return carry, outputs

    is_known = isinstance(turns, int)
    needed = [block for block in _BLOCKS[1:] if specs and (not is_known or block < turns)]
    return run(carry, 0, turns, [1, *needed])


def _with_lists(
    step: Step, carry: Tensors, inputs: Tensors, turns: Any, specs: list[Spec]
) -> tuple[Tensors, Tensors]:
    """The converters take only lists whose sizes are all given."""
    raw, readers = tf.raw_ops, list(map(_reader, inputs))

    def body(done: tf.Tensor, carry: Tensors, lists: Tensors) -> tuple[Any, ...]:
        carry, outputs = step(carry, [read(done) for read in readers])
        lists = [
            raw.TensorListSetItem(input_handle=items, index=done, item=y)
            for items, y in zip(lists, outputs, strict=True)
        ]
        return done + 1, carry, lists

    kinds = [{"element_shape": tf.stack(sizes), "element_dtype": dtype} for sizes, dtype in specs]
    lists = [raw.TensorListReserve(num_elements=turns, **kind) for kind in kinds]
    _, carry, lists = tf.while_loop(lambda done, *_: done < turns, body, (0, carry, lists))
    return carry, [
        raw.TensorListStack(input_handle=items, **kind)
        for items, kind in zip(lists, kinds, strict=True)
    ]


def _reader(x: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
    if not x.dtype.is_floating and not x.dtype.is_complex:
        return lambda index: tf.gather(x, index)
    # The gradient of reading a tensor would be as large as all of it in each turn.
    shape = tf.shape(x)[1:]
    items = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=shape)

    def read(index: tf.Tensor) -> tf.Tensor:
        item = tf.raw_ops.TensorListGetItem(
            input_handle=items, index=index, element_shape=shape, element_dtype=x.dtype
        )
        item.set_shape(x.shape[1:])
        return item

    return read
