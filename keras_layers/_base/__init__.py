"""The base classes of the layers."""
