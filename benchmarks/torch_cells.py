"""PyTorch's recurrent layers, with weights from Keras's. It imports no TensorFlow."""

from typing import Any

import numpy as np

from benchmarks.timing import if_installed

torch = if_installed("torch")


def torch_layer(kind: str, weights: list[np.ndarray]) -> Any:
    """A "GRU" or an "LSTM", from a cell's kernel, recurrent kernel and bias."""
    kernel, recurrent_kernel, bias = weights
    biases = list(bias) if kind == "GRU" else [bias, np.zeros_like(bias)]
    order = [1, 0, 2] if kind == "GRU" else [0, 1, 2, 3]  # PyTorch's reset gate comes first.
    layer = getattr(torch.nn, kind)(len(kernel), len(recurrent_kernel), batch_first=True)
    arrays = [kernel.T, recurrent_kernel.T, *biases]
    for parameter, array in zip(layer.parameters(), arrays, strict=True):
        gates = np.split(array, len(order))
        parameter.data = torch.tensor(
            np.ascontiguousarray(np.concatenate([gates[i] for i in order]))
        )
    return layer
