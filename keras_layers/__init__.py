"""Keras layers for scans over dense, padded and ragged data.

Importing this package loads the native library and registers every layer for `keras.saving`.
"""

from keras_layers._channel_mask import ChannelMask
from keras_layers._conversion import ToPadded, ToRagged
from keras_layers._cumulative import CumLogSumExp, CumMax, CumMin, CumProd, CumSum
from keras_layers._export import export_saved_model
from keras_layers._linear_recurrence import LinearRecurrence
from keras_layers._min_gru import MinGRU
from keras_layers._objectives import RaggedLoss, RaggedMetric
from keras_layers._per_step import PerStep
from keras_layers._ragged_scan import RaggedScan

__all__ = [
    "ChannelMask",
    "CumLogSumExp",
    "CumMax",
    "CumMin",
    "CumProd",
    "CumSum",
    "LinearRecurrence",
    "MinGRU",
    "PerStep",
    "RaggedLoss",
    "RaggedMetric",
    "RaggedScan",
    "ToPadded",
    "ToRagged",
    "export_saved_model",
]
