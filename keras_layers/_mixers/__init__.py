"""The layers over the causal convolution and the matrix recurrences."""
