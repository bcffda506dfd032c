"""Exporting a model as a SavedModel."""
