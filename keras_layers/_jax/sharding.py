"""Under Keras's distribution, each device runs the kernels on its own rows.

XLA cannot split a custom call, so left to itself it would gather the whole batch on every device.
"""

from collections.abc import Callable
from typing import Any

import jax
import keras
from jax.sharding import PartitionSpec
from keras import ops

from keras_layers._keras.private import inner_scope, seed_states, without_autocast


def splits_rows(nest: Any) -> bool:
    """Whether these arrays have one first axis, which the devices can share evenly."""
    distribution = keras.distribution.distribution()
    if distribution is None or jax.sharding.get_abstract_mesh().manual_axes:
        return False
    devices = distribution.device_mesh.backend_mesh.shape.get(distribution.batch_dim_name, 1)
    arrays = [x for x in keras.tree.flatten(nest) if x is not None]
    (rows, *others) = {x.shape[0] if len(x.shape) else 0 for x in arrays} or {0}
    is_even = not others and isinstance(rows, int) and rows > 0 and rows % devices == 0
    return is_even and devices > 1 and any(isinstance(x, jax.core.Tracer) for x in arrays)


def on_each_device(
    function: Callable[..., Any], *arguments: Any, layer: keras.layers.Layer | None = None
) -> Any:
    """Every result must have the rows first too. Each device gets all of `layer`'s variables."""
    distribution = keras.distribution.distribution()
    axis = distribution.batch_dim_name
    weights, seeds = ([], []) if layer is None else (layer.weights, seed_states(layer))

    def of_own_rows(leaves: list[Any], values: list[Any], seed_values: list[Any]) -> Any:
        # A state is a seed and a count of draws. Each device gets a seed of its own.
        shift = jax.lax.axis_index(axis).astype("uint32") << 24
        values = values + [state.at[0].add(shift) for state in seed_values]
        with inner_scope(list(zip(weights + seeds, values, strict=True))):
            results = function(*keras.tree.pack_sequence_as(arguments, leaves))
            return results, [seed.value[1] for seed in seeds]

    rows, whole = PartitionSpec(axis), PartitionSpec()
    leaves = [x if x is None else ops.convert_to_tensor(x) for x in keras.tree.flatten(arguments)]
    with without_autocast():
        values = [weight.value for weight in weights]
    results, draws = jax.shard_map(
        of_own_rows,
        mesh=distribution.device_mesh.backend_mesh,
        in_specs=(rows, whole, whole),
        out_specs=(rows, whole),
        check_vma=False,  # A custom call does not say how its results vary.
    )(leaves, values, [seed.value for seed in seeds])
    for seed, count in zip(seeds, draws, strict=True):
        seed.assign(seed.value.at[1].set(count))
    return results
