"""Losses and metrics over real steps."""
