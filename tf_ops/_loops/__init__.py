"""The two loops over any step function."""
