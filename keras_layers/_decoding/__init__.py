"""Layers that turn scores into tags or labels, and leave the scores for their loss."""
