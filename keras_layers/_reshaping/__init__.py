"""The layers that select channels, pad or unpad."""
