"""The layers that select, regroup, pad or unpad."""
