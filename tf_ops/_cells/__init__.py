"""The whole loop of a GRU, LSTM or SimpleRNN cell, in both forms."""
