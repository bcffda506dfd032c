"""CellScan: the whole loop of a GRU, LSTM or SimpleRNN cell, as one op."""

from tf_ops._cells import gradients, portable  # noqa: F401  They register themselves.
