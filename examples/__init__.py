"""Runnable examples. Each has a `main` that the tests run at a small size."""
