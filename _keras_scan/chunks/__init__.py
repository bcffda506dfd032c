"""The matrix recurrences in chunks of steps, so that batched matrix products do the arithmetic.

It is written once, for the `Arrays` that each framework supplies.
"""
