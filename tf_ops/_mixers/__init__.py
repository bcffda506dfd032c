"""The matrix recurrences and the causal convolution, on flat steps, in both forms."""
