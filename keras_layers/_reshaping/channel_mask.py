"""ChannelMask."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from keras_layers._keras.layer import RaggedAwareLayer, Shape, serializable, spec_like
from keras_layers._sequences.masks import map_values, mask_covering
from tf_ops import _ragged
from tf_ops._functions.arguments import as_axis, as_flag, as_integer


@serializable
class ChannelMask(RaggedAwareLayer):
    """Keeps a fixed set of channels.

    >>> x = np.array([[10.0, 11.0, 12.0, 13.0]])
    >>> keras_layers.ChannelMask([True, False, True, False])(x).numpy()
    array([[10., 12.]], dtype=float32)
    >>> keras_layers.ChannelMask(indices=[-1, range(2)])(x).numpy()
    array([[13., 10., 11.]], dtype=float32)

    Args:
        mask: Booleans or 0/1, one for each channel.
        indices: Integers, `range`s and `slice`s, or a single one. Give this or `mask`.
        axis: The channel axis.
        keep_shape: Whether to zero the other channels rather than drop them.

    Input shape:
        Any dense or ragged tensor with a dense `axis`.

    Output shape:
        The same, with the static number of kept channels on `axis` unless `keep_shape`.
    """

    _config_keys = ("axis", "keep_shape")

    def __init__(
        self,
        mask: Any = None,
        *,
        indices: Any = None,
        axis: int = -1,
        keep_shape: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (mask is None) == (indices is None):
            raise ValueError(
                "Give exactly one of `mask` and `indices`. "
                f"Received: mask={mask}, indices={indices}"
            )
        self.mask = None if mask is None else _parse_mask(mask)
        self.indices = None if indices is None else _parse_indices(indices)
        self.axis = as_integer(axis, "axis")
        self.keep_shape = as_flag(keep_shape, "keep_shape")
        if not any(isinstance(item, slice) for item in self.indices or ()):
            self._kept(None)

    def build(self, input_shape: Shape) -> None:
        self.compute_output_shape(input_shape)

    def call(self, inputs: Any) -> Any:
        axis = as_axis(self.axis, inputs.shape)
        inputs = _ragged.with_ragged_rank(inputs, axis - 1) if axis > 0 else inputs
        if self.mask is not None and inputs.shape[axis] is None:
            inputs = _with_size(inputs, axis, len(self.mask))
        kept = self._kept(inputs.shape[axis])
        if not self.keep_shape:
            return tf_ops.select_channels(inputs, kept, axis)
        from_end = len(inputs.shape) - axis
        return map_values(lambda values: _zero_others(values, kept, from_end), inputs)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        axis = as_axis(self.axis, inputs.shape)
        if self.keep_shape or previous_mask is None or len(previous_mask.shape) <= axis:
            return previous_mask
        if isinstance(previous_mask, keras.KerasTensor):
            shape = self.compute_output_shape(inputs.shape)[: len(previous_mask.shape)]
            return spec_like(previous_mask, shape)
        kept = self._kept(inputs.shape[axis])
        return tf_ops.select_channels(mask_covering(previous_mask, axis), kept, axis)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = list(input_shape)
        axis = as_axis(self.axis, shape)
        kept = self._kept(shape[axis])
        if not self.keep_shape:
            shape[axis] = len(kept)
        return tuple(shape)

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return spec_like(inputs, self.compute_output_shape(inputs.shape))

    def get_config(self) -> dict[str, Any]:
        indices = self.indices and [
            {"slice": [item.start, item.stop, item.step]} if isinstance(item, slice) else item
            for item in self.indices
        ]
        return {**super().get_config(), "mask": self.mask and list(self.mask), "indices": indices}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ChannelMask":
        indices = config.get("indices") and [
            slice(*item["slice"]) if isinstance(item, dict) else item for item in config["indices"]
        ]
        return cls(**{**config, "indices": indices})

    def _kept(self, channels: int | None) -> list[int]:
        """The indices to keep, checked against the number of channels if that is known."""
        if self.mask is not None and channels not in (None, len(self.mask)):
            raise ValueError(
                f"`mask` must have one entry for each of the {channels} channels on axis "
                f"{self.axis}. Received: {len(self.mask)} entries"
            )
        kept = [channel for channel, keep in enumerate(self.mask or ()) if keep]
        for item in self.indices or ():
            if not isinstance(item, slice):
                kept.append(item)
            elif channels is not None:
                kept.extend(range(channels)[item])
            else:
                raise ValueError(
                    f"A slice in `indices` needs a known number of channels on axis {self.axis}; "
                    f"use a range instead. Received: {item}"
                )
        given = f"indices={self.indices}" if self.mask is None else f"mask={self.mask}"
        if not kept:
            raise ValueError(f"ChannelMask must keep at least one channel. Received: {given}")
        if channels is not None and not all(-channels <= index < channels for index in kept):
            raise ValueError(f"`indices` must be in [{-channels}, {channels}). Received: {given}")
        return kept


def _parse_mask(mask: Any) -> tuple[bool, ...]:
    entries = np.asarray(mask)
    if entries.ndim != 1 or entries.dtype.kind not in "biuf" or not np.isin(entries, (0, 1)).all():
        raise ValueError(
            "`mask` must be a flat list of booleans or 0/1. To name channels by number, use "
            f"`indices`. Received: mask={mask!r}"
        )
    return tuple(entries.astype(bool).tolist())


def _parse_indices(indices: Any) -> tuple[int | slice, ...]:
    if tf.is_tensor(indices) or isinstance(indices, np.ndarray):
        indices = np.asarray(indices).tolist()
    items: list[int | slice] = []
    for item in indices if isinstance(indices, list | tuple) else [indices]:
        if isinstance(item, range):
            items.extend(item)
        elif isinstance(item, slice):
            parts = (item.start, item.stop, item.step)
            items.append(slice(*(n if n is None else as_integer(n, "indices") for n in parts)))
        else:
            items.append(as_integer(item, "indices"))
    return tuple(items)


def _with_size(x: Any, axis: int, size: int) -> Any:
    """`x`, checked when it is computed to have `size` channels."""
    tail = [size] + [None] * (len(x.shape) - axis - 1)
    return map_values(lambda v: tf.ensure_shape(v, [None] * (v.shape.rank - len(tail)) + tail), x)


def _zero_others(x: tf.Tensor, kept: list[int], from_end: int) -> tf.Tensor:
    if (count := x.shape[-from_end]) is not None:
        keep = np.isin(np.arange(count), np.mod(kept, count))
    else:
        channels = tf.range(tf.shape(x)[-from_end])
        keep = tf.reduce_any(channels[:, None] == tf_ops.select_channels(channels, kept), axis=1)
    # Selected, not multiplied, so that a NaN in another channel goes too.
    zeroed = tf.where(tf.reshape(keep, [-1] + [1] * (from_end - 1)), x, tf.zeros([], x.dtype))
    zeroed.set_shape(x.shape)
    return zeroed
