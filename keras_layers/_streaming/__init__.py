"""A model that was trained on whole rows, run piece by piece."""
