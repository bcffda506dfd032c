"""What only TensorFlow can do, and what to use on JAX in its place."""

from typing import Any, NoReturn

PAD_INSTEAD = (
    "JAX has no ragged tensors. Pad the rows and give them a mask, or pack them and pass "
    "`segment_ids`. Every layer, loss and metric skips masked steps."
)


def refuse_ragged(x: Any) -> None:
    if hasattr(x, "flat_values"):
        raise TypeError(f"{PAD_INSTEAD} Received: a ragged tensor of shape {x.shape}")


def refuse_export(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        "Exporting keras-scan's layers needs Keras's TensorFlow backend. Write a `.keras` file "
        "with `model.save`, load that with KERAS_BACKEND=tensorflow, and export it there."
    )
