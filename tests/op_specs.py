"""Draws valid calls of any op from its spec. It imports no TensorFlow, so the GPU check can too."""

import re

import numpy as np

SIZES = [0, 1, 1, 2, 3, 5, 8, 17]


def python_name(spec):
    """The op's function in a loaded library."""
    return "keras_scan" + re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), spec["name"])


def pick(random, options):
    return options[random.integers(len(options))]


def draw_call(spec, random, data):
    """Operands in the spec's order, each a list if it is optional, and attributes.

    `data(shape, scale)` makes the operands that hold data.
    """
    operands = [operand for operand in spec["operands"] if operand["role"] != "live_length"]
    boundaries = [
        operand for operand in operands if operand["role"] in ("row_splits", "segment_ids")
    ]
    required = [operand for operand in boundaries if not operand["count"]]
    # Two optional sources of boundaries exclude each other. Operands with one count come together.
    boundary = None if required else pick(random, [None, *boundaries])
    counts = dict.fromkeys(operand["count"] for operand in operands)
    is_given = {count: not count or random.random() < 0.5 for count in counts}
    given = [
        operand
        for operand in operands
        if (
            operand is boundary
            if operand in boundaries and not required
            else is_given[operand["count"]]
        )
    ]
    sizes, index_type = _draw_sizes(given, random), pick(random, ["int32", "int64"])
    attributes = _draw_attributes(spec, sizes, random)
    choices = {attribute["name"]: attribute["choices"] for attribute in spec["attributes"]}
    for implied in spec["implied_sizes"]:
        choice = choices[implied["attribute"]].index(attributes[implied["attribute"]])
        sizes[implied["dimension"]] = [implied["by_choice"][choice]]

    call = {}
    for operand in operands:
        values = []
        if operand in given:
            shape = [size for word in operand["shape"] for size in _dimensions(word, sizes)]
            if operand["broadcasts"]:
                stays = [operand["along"] not in ("", word) for word in operand["shape"]]
                shape = [
                    size if operand["along"] and stays[axis] else pick(random, [size, size, 1])
                    for axis, size in enumerate(shape)
                ]
            is_data = operand["role"] == "data"
            values = [
                data(shape, _scale(operand, sizes))
                if is_data
                else _positions(operand, shape, sizes, random).astype(index_type)
            ]
        call[operand["name"]] = values if operand["count"] else values[0]
    return call, attributes


def _scale(operand, sizes):
    """What multiplies a state again and again is small enough for rounding errors not to grow."""
    summed = _squared(operand) | {"keys"} & set(operand["shape"])
    return 1 / (1 + 2 * sum(sizes[word][0] for word in summed))


def _squared(operand):
    return {word for word in operand["shape"] if operand["shape"].count(word) > 1}


def _draw_sizes(operands, random):
    """A list of dimensions for each name."""
    words = [word for operand in operands for word in operand["shape"]]
    names = sorted({word.removesuffix("+1") for word in words if word[-1] not in ".?0"})
    sizes = {name: [pick(random, SIZES if len(names) < 6 else SIZES[:-2])] for name in names}
    outer, inner = pick(random, [(0, 0), (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)])
    sizes["outer"], sizes["inner"] = (
        [pick(random, SIZES) for _ in range(n)] for n in (outer, inner)
    )
    grown = pick(random, [name for name in sizes if sizes[name]])
    is_squared = any(grown in _squared(operand) for operand in operands)
    sizes[grown][0] *= pick(random, [1] * 30 + [9, 9 if is_squared else 300])

    for operand in operands:
        if operand["role"] == "row_splits":  # Steps need a row to be in.
            rows = sizes[operand["shape"][0].removesuffix("+1")]
            rows[0] = max(rows[0], min(sizes[operand["along"]][0], 1))
        elif operand["role"] == "indices" and sizes[operand["along"]] == [0]:
            sizes[operand["shape"][0]] = [0]
        elif operand["role"] == "labels":  # One class is the blank.
            sizes[operand["along"]][0] += 1
    return sizes | {"0": [0]}


def _dimensions(word, sizes):
    if word.endswith("+1"):
        return [sizes[word[:-2]][0] + 1]
    return sizes.get(word.rstrip(".?"), [])


def _positions(operand, shape, sizes, random):
    (size,) = sizes[operand["along"]]
    if operand["role"] == "segment_ids":
        return random.integers(0, 2, shape)
    if operand["role"] == "indices":
        return random.integers(-size, max(size, 1), shape)
    if operand["role"] == "labels":
        is_label = np.arange(shape[1]) < random.integers(0, 4, (shape[0], 1)) * (size > 1)
        return np.where(is_label, random.integers(1, max(size, 2), shape), -1)
    splits = np.sort(random.integers(0, size + 1, shape))
    splits[[0, -1]] = 0, size
    return splits


def _draw_attributes(spec, sizes, random):
    """Other numbers than the axis keep their defaults, and the operands imply their counts."""
    counts = {operand["count"] for operand in spec["operands"]}
    attributes = {}
    for attribute in spec["attributes"]:
        name, default = attribute["name"], attribute["default"]
        if name == "axis":
            attributes[name] = pick(random, [len(sizes["outer"]), -1 - len(sizes["inner"])])
        elif name not in counts:
            either = [False, True] if isinstance(default, bool) else [default]
            attributes[name] = pick(random, attribute["choices"] or either)
    return attributes
