"""ChannelMask."""

import itertools
from typing import Any

import keras
import numpy as np
from keras import ops

from _keras_scan.arguments import as_axis, as_flag
from keras_layers._backend import backend
from keras_layers._base.layer import SequenceLayer
from keras_layers._base.outputs import sequence_spec
from keras_layers._keras.config import serializable
from keras_layers._keras.shapes import Shape, covers
from keras_layers._reshaping.channel_arguments import LAST, parse_axis, parse_indices, parse_mask
from keras_layers._sequences.masks import broadcast_mask
from keras_layers._sequences.values import Tensor, Values, dtype_of, map_values


@serializable
class ChannelMask(SequenceLayer):
    """Keeps a fixed set of channels.

    >>> x = np.array([[10.0, 11.0, 12.0, 13.0]])
    >>> keras_layers.ChannelMask([True, False, True, False])(x).numpy()
    array([[10., 12.]], dtype=float32)
    >>> keras_layers.ChannelMask(indices=[-1, range(2)])(x).numpy()
    array([[13., 10., 11.]], dtype=float32)

    Args:
        mask: Booleans, or zeros and ones, with one entry per channel.
        indices: A list of integers, ranges and slices, or a single one of those. Give either this
            or `mask`.
        axis: The channel axis.
        keep_shape: Whether to zero the other channels rather than drop them.
        data_format: "channels_first" for axis 1, or "channels_last" for axis -1. By default `axis`
            decides. If Keras is set to "channels_first", give one of the two.

    Call arguments:
        inputs: A dense or ragged tensor. If `axis` is ragged, all its rows must have one length.

    Returns:
        A tensor like the input, with only the kept channels on `axis` unless `keep_shape` is set.
    """

    _config_keys = ("axis", "keep_shape", "data_format")

    def __init__(
        self,
        mask: Any = None,
        *,
        indices: Any = None,
        axis: int = LAST,
        keep_shape: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (mask is None) == (indices is None):
            raise ValueError(
                "Give exactly one of `mask` and `indices`. "
                f"Received: mask={mask}, indices={indices}"
            )
        self.mask = None if mask is None else parse_mask(mask)
        self.indices = None if indices is None else parse_indices(indices)
        self.axis, self.data_format = parse_axis(axis, data_format), data_format
        self._axis_is_default = axis is LAST and data_format is None
        self.keep_shape = as_flag(keep_shape, "keep_shape")
        if not any(isinstance(item, slice) for item in self.indices or ()):
            self._kept(None)

    @property
    def reads_rows(self) -> bool:
        return False

    def build(self, input_shape: Shape) -> None:
        is_channels_first = keras.config.image_data_format() == "channels_first"
        if self._axis_is_default and is_channels_first and len(input_shape) > 2:
            raise ValueError(
                "Keras is set to channels_first, and ChannelMask's default is the last axis. Say "
                'which you mean, with `data_format="channels_first"` or `axis=-1`.'
            )
        self.compute_output_shape(input_shape)

    def call(self, inputs: Any) -> Any:
        return self._select(self._cast(inputs), as_axis(self.axis, inputs.shape))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        axis = as_axis(self.axis, inputs.shape)
        if self.keep_shape or not covers(previous_mask, axis):
            return previous_mask
        if isinstance(previous_mask, keras.KerasTensor):
            shape = self.compute_output_shape(inputs.shape)[: len(previous_mask.shape)]
            return sequence_spec(previous_mask, shape, "bool")
        return self._select(broadcast_mask(previous_mask, inputs, axis + 1), axis)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = list(input_shape)
        axis = as_axis(self.axis, shape)
        kept = self._kept(shape[axis])
        if not self.keep_shape:
            shape[axis] = len(kept)
        return tuple(shape)

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return sequence_spec(
            inputs, self.compute_output_shape(inputs.shape), self._cast_type(inputs.dtype)
        )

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

    def _select(self, x: Values, axis: int) -> Values:
        x = backend.with_dense_channels(x, axis)
        flat_axis = axis - getattr(x, "ragged_rank", 0)
        return map_values(lambda values: self._select_dense(values, flat_axis), x)

    def _select_dense(self, x: Tensor, axis: int) -> Tensor:
        if self.mask is not None and x.shape[axis] is None:
            sizes = [len(self.mask) if i == axis else None for i in range(len(x.shape))]
            x = backend.require_shape(x, sizes)
        count = x.shape[axis]
        has_slices = any(isinstance(item, slice) for item in self.indices or ())
        if not self.keep_shape and (count is not None or not has_slices):
            return _take(x, self._kept(count), axis)
        if count is not None:
            is_kept = np.isin(np.arange(count), np.mod(self._kept(count), count))
            return _zero_others(x, is_kept, axis)
        return self._select_at_run_time(x, axis)

    def _select_at_run_time(self, x: Tensor, axis: int) -> Tensor:
        channels, parts = ops.arange(backend.shape(x)[axis]), []
        for is_slice, items in itertools.groupby(
            self.indices or (), lambda item: isinstance(item, slice)
        ):
            if is_slice:
                parts += [channels[item] for item in items]
            else:  # Which also checks that they are in range.
                parts.append(_take(channels, list(items), 0))
        kept = ops.concatenate(parts)
        if not self.keep_shape:
            return backend.take(x, kept, axis)
        uses = ops.scatter(kept[:, None], ops.ones_like(kept), backend.shape(channels))
        return _zero_others(x, uses > 0, axis)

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


def _take(x: Tensor, channels: list[Any], axis: int) -> Tensor:
    if dtype_of(x) == "string":
        raise TypeError("ChannelMask takes numbers or booleans. Received: dtype=string")
    indices = np.array(channels, np.int64)
    needed = int(np.maximum(indices, ~indices).max()) + 1
    return backend.apply(
        "SelectChannels", x=x, indices=backend.as_tensor(indices), axis=axis, min_channels=needed
    )


def _zero_others(x: Tensor, keep: Any, axis: int) -> Tensor:
    # Selected, not multiplied, so that a NaN in another channel goes too.
    keep = ops.reshape(keep, [-1] + [1] * (len(x.shape) - axis - 1))
    return backend.hint_shape(backend.where(keep, x, ops.zeros((), x.dtype)), x.shape)
