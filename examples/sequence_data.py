"""Two public sets of sequences of unequal length, read from the copies that sktime ships.

Japanese Vowels is by Kudo, Toyama and Shimbo (1999), and PLAID by Gao et al. (2014).
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from sktime import datasets


class Split(NamedTuple):
    sequences: tf.RaggedTensor  # (examples, None, channels)
    labels: np.ndarray


def load(name: str) -> tuple[Split, Split]:
    """The training and test splits of "japanese_vowels" or "plaid", standardised by channel."""
    read = getattr(datasets, f"load_{name}")
    splits = []
    for split in ("train", "test"):
        frames, names = read(split=split, return_type="df-list")
        values = np.concatenate([frame.to_numpy("float32") for frame in frames])
        if split == "train":
            mean, deviation, classes = values.mean(0), values.std(0), np.unique(names)
        lengths = [len(frame) for frame in frames]
        sequences = tf.RaggedTensor.from_row_lengths((values - mean) / deviation, lengths)
        splits.append(Split(sequences, np.searchsorted(classes, names)))
    return splits[0], splits[1]


def batches(split: Split, is_padded: bool) -> tf.data.Dataset:
    """Shuffled batches of 32 rows: ragged, or padded with zeros for stock layers."""
    ragged = tf.data.Dataset.from_tensor_slices(tuple(split)).shuffle(1000).batch(32)
    return ragged.map(lambda x, y: (x.to_tensor(), y)) if is_padded else ragged
