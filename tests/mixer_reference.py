"""The matrix recurrences and the convolution as NumPy loops. It imports no TensorFlow.

Arguments have the public functions' names, with batch and time as one axis of steps. The loops
take complex numbers too, which gives a derivative with no cancellation.
"""

import itertools

import numpy as np

KINDS = ["linear", "low_rank", "delta_rule", "selective_scan", "causal_conv"]
# Those that have no axis of steps.
WHOLE = {"initial_state", "rates", "kernel", "bias", "fixed_decay"}


def draw(kind, random, lengths, groups=2, heads=4, keys=3, values=5, decay="head"):
    """Arguments that keep the state bounded. A convolution has `keys` steps, over `values`."""
    steps, rows = sum(lengths), len(lengths)

    def normal(*shape):
        return random.normal(size=shape)

    def unit():
        x = normal(steps, groups, keys)
        return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1)

    if kind == "causal_conv":
        weights = {"kernel": normal(keys, values), "bias": normal(values)}
        return {
            "x": normal(steps, values),
            **weights,
            "initial_state": normal(rows, keys - 1, values),
        }
    if kind == "selective_scan":
        return {
            "x": normal(steps, values),
            "delta": random.uniform(0, 1, (steps, values)),
            "rates": random.uniform(-1, 0.05, (values, keys)),
            "b": normal(steps, keys),
            "c": normal(steps, keys),
            "initial_state": normal(rows, values, keys),
        }
    drawn = {"q": unit(), "k": unit(), "v": normal(steps, heads, values)}
    shapes = {"fixed": [heads], "head": [steps, heads], "key": [steps, heads, keys]}
    if decay:
        name = "fixed_decay" if decay == "fixed" else "log_decay"
        drawn[name] = -0.2 * random.random(shapes[decay])
    if kind == "low_rank":
        drawn["b"] = unit()
        drawn["a"] = 0.02 * unit() - random.random((steps, groups, 1)) * drawn["b"]
    if kind == "delta_rule":
        drawn["beta"] = random.uniform(0, 2, (steps, heads))
    return drawn | {"initial_state": normal(rows, heads, keys, values)}


def values_of(given):
    """The argument that has the output's shape."""
    return given["v" if "v" in given else "x"]


def take_step(kind, state, at, xp=np):
    """The output and the new state. `xp` is the module of the arrays."""
    if kind == "causal_conv":
        window = xp.concatenate([state, at["x"][None]])
        return at["bias"] + (window * at["kernel"]).sum(0), window[1:]
    if kind == "selective_scan":
        delta = at["delta"][:, None]
        state = xp.exp(delta * at["rates"]) * state + delta * at["x"][:, None] * at["b"]
        return state @ at["c"], state

    def column(name):
        return xp.repeat(at[name], len(state) // len(at[name]), 0)[:, :, None]

    def read(name, matrix):
        return (column(name) * matrix).sum(1, keepdims=True)

    decay = xp.exp(at.get("log_decay", at.get("fixed_decay", xp.zeros(len(state)))))
    new, value = decay.reshape(*decay.shape, *[1] * (3 - decay.ndim)) * state, at["v"][:, None]
    if kind == "delta_rule":
        value = at["beta"][:, None, None] * (value - read("k", new))
    if kind == "low_rank":
        new = new + column("b") * read("a", state)
    new = new + column("k") * value
    return read("q", new)[:, 0], new


def run(kind, given, lengths, segment_ids=None, reverse=False):
    """Each step's output, and each row's final state."""
    dtype = np.result_type(np.float64, *given.values())
    y = np.zeros(values_of(given).shape, dtype)
    final = given["initial_state"].astype(dtype)
    for row, (begin, end) in enumerate(itertools.pairwise(np.cumsum([0, *lengths]))):
        steps = range(begin, end)[:: -1 if reverse else 1]
        for time, step in enumerate(steps):
            if (
                time
                and segment_ids is not None
                and segment_ids[step] != segment_ids[steps[time - 1]]
            ):
                final[row] = 0
            at = {name: x if name in WHOLE else x[step] for name, x in given.items()}
            y[step], final[row] = take_step(kind, final[row], at)
    return y, final


def check(kind, given, rows, cotangents, results, gradients, tolerance):
    """Compares results, and each gradient along a random direction. `rows` are `run`'s options."""
    for actual, wanted in zip(results, run(kind, given, *rows), strict=True):
        assert actual.shape == wanted.shape
        np.testing.assert_allclose(actual, wanted, 0, tolerance * np.abs(wanted).max(initial=1))
    random, tiny = np.random.default_rng(0), 1e-30
    for name, x in given.items():
        if name == "initial_state" and name not in gradients and not x.any():  # It was left out.
            continue
        direction = random.normal(size=x.shape)
        moved = run(kind, given | {name: x + 1j * tiny * direction}, *rows)
        slope = sum(np.vdot(d, y.imag) for d, y in zip(cotangents, moved, strict=True)) / tiny
        error = abs(np.vdot(gradients[name], direction) - slope)
        assert gradients[name].shape == x.shape
        assert error <= 4 * tolerance * max(np.linalg.norm(gradients[name]), 1), (kind, name, error)
