"""Calling an op in the form that suits where it will run."""
