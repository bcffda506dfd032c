"""The benchmark's cases for single ops. All scan axis 1, in float32 unless their name says."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tf_ops
from benchmarks.frameworks import Function, contenders, floor, jax, ours, stock, torch
from benchmarks.timing import FLOOR, OURS, Case
from tf_ops._tensorflow.library import raw_ops

SHAPES = [
    (1, 4194304),
    (4, 1048576),
    (1024, 4096),
    (65536, 64),
    (64, 32768, 2),
    (64, 21840, 3),
    (2, 524288, 4),
    (56, 750, 75),
    (16, 1024, 256),
]
# For the sections that take long.
FEW_SHAPES = [(1, 4194304), (1024, 4096), (65536, 64), (2, 524288, 4), (16, 1024, 256)]
SCANS = ["cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"]
OPS = [*SCANS, "recurrence"]
RANDOM = np.random.default_rng(0)


def inputs_for(op: str, shape: tuple[int, ...]) -> list[np.ndarray]:
    noise = RANDOM.standard_normal(shape, "float32")
    if op == "recurrence":
        return [RANDOM.uniform(0.5, 1, shape).astype("float32"), noise]
    # Nearer to 1, the float32 products of some peers round with a bias.
    return [1 + 1e-3 * noise if op == "cumprod" else noise]


def our_op(op: str) -> Function:
    return functools.partial(
        tf_ops.linear_recurrence if op == "recurrence" else getattr(tf_ops, op), axis=1
    )


def peers(op: str) -> dict[str, Function | None]:
    if op == "recurrence":
        return {**stock(_tensorflow_recurrence), "JAX": _jax_recurrence}
    in_tensorflow = {
        "cumsum": tf.cumsum,
        "cumprod": tf.math.cumprod,
        "cumlogsumexp": tf.math.cumulative_logsumexp,
    }
    in_numpy = dict(
        zip(SCANS, [np.add, np.multiply, np.maximum, np.minimum, np.logaddexp], strict=True)
    )

    def in_torch(x: Any) -> Any:
        result = getattr(torch, op.replace("cumlog", "logcum"))(x, 1)
        return result.values if op in ("cummax", "cummin") else result

    return {
        **stock(functools.partial(in_tensorflow[op], axis=1) if op in in_tensorflow else None),
        "PyTorch": in_torch,
        "JAX": lambda x: getattr(jax.lax, op)(x, 1),
        "NumPy": lambda x: in_numpy[op].accumulate(x, 1),
    }


def _tensorflow_recurrence(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    order = [1, 0, *range(2, b.shape.rank)]
    steps = tf.transpose(a, order), tf.transpose(b, order)
    return tf.transpose(
        tf.scan(lambda h, ab: ab[0] * h + ab[1], steps, tf.zeros_like(b[:, 0])), order
    )


def _jax_recurrence(a: Any, b: Any) -> Any:
    steps = a.swapaxes(0, 1), b.swapaxes(0, 1)
    _, h = jax.lax.scan(lambda h, ab: (ab[0] * h + ab[1],) * 2, 0 * b[:, 0], steps)
    return h.swapaxes(0, 1)


def _affordable_peers(op: str, shape: tuple[int, ...]) -> dict[str, Function | None]:
    """tf.scan takes tens of microseconds a step, so it sits out the longest lines."""
    too_long = op == "recurrence" and shape[1] > 10_000
    return {name: peer for name, peer in peers(op).items() if not (too_long and name == "TF")}


def forward() -> Iterator[Case]:
    for op in OPS:
        for shape in SHAPES:
            inputs = inputs_for(op, shape)
            entrants = contenders(inputs, ours(our_op(op)) | _affordable_peers(op, shape))
            # The float32 accumulators of the peers drift by this much over 4 million steps.
            yield Case(f"{op} {shape}", floor(inputs[0], len(inputs)) | entrants, tolerance=2e-2)


def with_gradient() -> Iterator[Case]:
    for op in OPS:
        for shape in [(1024, 4096), (65536, 64), (16, 1024, 256)]:
            inputs, (dy,) = inputs_for(op, shape), inputs_for("cumsum", shape)
            if op in ("cummax", "cummin"):  # Frameworks differ in who gets the gradient of a tie.
                inputs = [RANDOM.permutation(dy.size).astype("float32").reshape(shape)]
            yield Case(f"{op} {shape}", contenders(inputs, ours(our_op(op)) | peers(op), dy), 2e-2)


class Layout(NamedTuple):
    name: str
    shape: tuple[int, ...]  # Of the flat values, if it has row splits.
    splits: np.ndarray | None = None

    @property
    def axis(self) -> int:
        return int(self.splits is None)


def _ragged_layouts() -> Iterator[Layout]:
    for name, lengths, channels in [
        ("uneven", np.ceil(RANDOM.lognormal(4.4, 1, 2048)), 16),
        ("uneven, 1 channel", np.ceil(RANDOM.lognormal(4.4, 1, 31_000)), 1),
        ("tiny", RANDOM.integers(1, 5, 104_858), 16),
        ("tiny, 1 channel", RANDOM.integers(1, 5, 1_677_722), 1),
    ]:
        splits = np.cumsum([0, *lengths], dtype="int64")
        yield Layout(name, (int(splits[-1]), channels), splits)


def layouts() -> list[Layout]:
    return [*(Layout(str(shape), shape) for shape in SHAPES), *_ragged_layouts()]


def kernels(op: str, layout: Layout) -> tuple[Function, Function]:
    """The native op, and its gradient, which takes the first input, the result and dy."""
    route: dict[str, Any] = {
        "initial_state": [],
        "row_splits": [] if layout.splits is None else [tf.constant(layout.splits)],
        "segment_ids": [],
        "axis": layout.axis,
    }
    if op == "recurrence":
        forward = raw_ops.keras_scan_linear_recurrence_v2
        backward = raw_ops.keras_scan_linear_recurrence_grad_v2
    else:
        route["combiner"] = op[3:]
        forward, backward = raw_ops.keras_scan_scan_v2, raw_ops.keras_scan_scan_grad_v2
    # The last result is the gradient of the initial state, which there is none of.
    return functools.partial(forward, **route), lambda *inputs: backward(*inputs, **route)[:-1]


def gradient_alone() -> Iterator[Case]:
    """The backward kernels, against a pass over as many arrays as they read and write."""
    for op in OPS:
        for layout in layouts():
            inputs, (dy,) = inputs_for(op, layout.shape), inputs_for("cumsum", layout.shape)
            forward, backward = kernels(op, layout)
            reads = {"cumsum": 1, "cumlogsumexp": 2, "recurrence": 4}.get(op, 3)
            entrants = contenders([inputs[0], forward(*inputs).numpy(), dy], {OURS: backward})
            yield Case(f"{op} {layout.name}", floor(dy, reads, layout.splits) | entrants)


def ragged() -> Iterator[Case]:
    def on_rows(function: Function, splits: tf.Tensor) -> Function:
        def run(*values: tf.Tensor) -> tf.Tensor:
            return function(
                *(tf.RaggedTensor.from_row_splits(v, splits, validate=False) for v in values)
            ).values

        return run

    def stock_cumsum(x: tf.RaggedTensor) -> tf.RaggedTensor:
        return tf.cumsum(x, axis=1)

    for op in OPS:
        for name, shape, splits in _ragged_layouts():
            inputs, rows = inputs_for(op, shape), tf.constant(splits)
            functions: dict[str, Function | None] = {OURS: on_rows(our_op(op), rows)}
            if op == "cumsum":
                functions["TF"] = on_rows(stock_cumsum, rows)
            entrants = contenders(inputs, functions)
            yield Case(f"{op} {name}", floor(inputs[0], len(inputs), splits) | entrants)


def selection() -> Iterator[Case]:
    """About 5 in 8 of the channels of axis 1, in order."""
    last_axis = [(524288, 8), (65536, 64), (55924, 75), (1024, 4096)]
    for shape in [*last_axis, *((65536 // n, 64, n) for n in (2, 3, 4, 75)), (16, 1024, 256)]:
        yield from _selections(shape)


def _selections(shape: tuple[int, ...]) -> Iterator[Case]:
    (x,) = inputs_for("cumsum", shape)
    kept = np.sort(RANDOM.permutation(shape[1])[: 5 * shape[1] // 8])
    functions = {
        **ours(lambda x: tf_ops.select_channels(x, kept, axis=1)),
        **stock(lambda x: tf.gather(x, kept, axis=1)),
        "PyTorch": lambda x: x.index_select(1, torch.from_numpy(kept)),
        "JAX": lambda x: x[:, kept],
        "NumPy": lambda x: x.take(kept, 1),
    }
    yield Case(f"forwards {shape}", floor(x) | contenders([x], functions))

    def backwards(function: Function) -> Function:
        def run(dy: tf.Tensor) -> tf.Tensor:
            blank = tf.broadcast_to(0.0, x.shape)  # Only its shape is used, so it is pruned.
            return tf.gradients(function(blank), blank, dy)[0]

        return run

    in_tensorflow: dict[str, Function | None] = {
        name: backwards(function)
        for name, function in functions.items()
        if function and name.startswith((OURS, "TF"))
    }
    yield Case(f"backwards {shape}", floor(x) | contenders([x[:, kept]], in_tensorflow))


def types() -> Iterator[Case]:
    """Each type against float32, which is the column keras-scan."""
    for op in OPS:
        for shape in FEW_SHAPES:
            inputs = inputs_for(op, shape)
            entrants = contenders(inputs, {OURS: our_op(op)})
            for dtype in (tf.bfloat16, tf.float16, tf.float64):
                typed = [array.astype(dtype.as_numpy_dtype) for array in inputs]
                entrants |= contenders(typed, {dtype.name: our_op(op)})
            yield Case(f"{op} {shape}", entrants, tolerance=None)


def options() -> Iterator[Case]:
    """Each option, against a pass over as many bytes as it must read and write."""
    for shape in FEW_SHAPES:
        a, b = inputs_for("recurrence", shape)
        state = inputs_for("cumsum", shape[:1] + shape[2:])
        yield Case(
            f"cumsum with a state {shape}", floor(b) | contenders([b, *state], {OURS: _from_state})
        )
        with_indices = functools.partial(tf_ops.cummax, axis=1, return_indices=True)
        floors: dict[str, Function] = {FLOOR: lambda x: (tf.negative(x), tf.cast(x, tf.int64))}
        yield Case(
            f"cummax with indices {shape}", contenders([b], floors | {OURS: with_indices}), None
        )
        recurrence = {OURS: our_op("recurrence")}
        yield Case(f"shared gates {shape}", floor(b) | contenders([a[:1, :1], b], recurrence))
        a, b = ((x * np.exp(1j * RANDOM.uniform(-3, 3, shape))).astype("complex64") for x in (a, b))
        parts = b.view("float32")
        yield Case(f"complex {shape}", floor(parts, 2) | contenders([a, b], recurrence))
        yield Case(
            f"complex, shared gates {shape}", floor(parts) | contenders([a[:1, :1], b], recurrence)
        )


def _from_state(x: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
    return tf_ops.cumsum(x, 1, initial_state=state)


def sizes() -> Iterator[Case]:
    for size in (10**3, 10**4, 10**5, 10**6, 6_400_000, 64_000_000):
        (x,) = inputs_for("cumsum", (1, size))
        some = {name: peers("cumsum")[name] for name in ("TF", "PyTorch")}
        yield Case(
            f"cumsum of {size:,}", floor(x) | contenders([x], {OURS: our_op("cumsum"), **some})
        )


def eager_calls() -> Iterator[Case]:
    """On 1,000 values, where nearly all the time is Python's and TensorFlow's."""
    a, b = (tf.constant(array) for array in inputs_for("recurrence", (4, 250)))
    rows = tf.RaggedTensor.from_row_lengths(tf.reshape(b, [-1]), [250] * 4)
    kept = [1, 2, 5]
    yield Case("cumsum", {OURS: lambda: tf_ops.cumsum(b, 1), "TF": lambda: tf.cumsum(b, 1)})
    yield Case(
        "ragged cumsum",
        {OURS: lambda: tf_ops.cumsum(rows, 1).values, "TF": lambda: tf.cumsum(rows, 1).values},
    )
    yield Case(
        "select_channels",
        {OURS: lambda: tf_ops.select_channels(b, kept), "TF": lambda: tf.gather(b, kept, axis=1)},
    )
    yield Case(
        "recurrence", {FLOOR: lambda: a * b, OURS: lambda: tf_ops.linear_recurrence(a, b, 1)}
    )


def memory() -> Iterator[Case]:
    """Each result takes 64 MiB."""
    for op in OPS:
        for shape in [(1, 2**24), (1, 2**14, 2**10)]:
            inputs = inputs_for(op, shape)
            some = {name: peer for name, peer in peers(op).items() if name in ("PyTorch", "JAX")}
            entrants = floor(inputs[0]) | contenders(inputs, {OURS: our_op(op), **some})
            yield Case(f"{op} {shape}", entrants, tolerance=None, measures_memory=True)
