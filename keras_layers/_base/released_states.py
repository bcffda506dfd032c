"""Up to version 0.2.0, a stateful mixer or MinGRU saved its states after its weights."""

from typing import Any

import numpy as np


def without_saved_states(layer: Any, store: Any) -> Any:
    """The layer's weights in `store`. Any states after them go to the layer, if they fit it."""
    count = len(layer.weights)
    if not layer.built or len(store.keys()) != count + len(layer.fresh_states(None, 1)):
        return store
    saved = [np.asarray(store[str(number)]) for number in range(len(store.keys()))]
    if [tuple(x.shape) for x in layer.states or ()] == [x.shape for x in saved[count:]]:
        for variable, state in zip(layer.states, saved[count:], strict=True):
            variable.assign(state)
    return {str(number): weight for number, weight in enumerate(saved[:count])}
