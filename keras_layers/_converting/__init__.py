"""Exporting a model to ONNX or LiteRT, and checking the file."""
