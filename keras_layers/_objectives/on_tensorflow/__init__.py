"""The real steps of ragged or padded targets and predictions, on TensorFlow."""
