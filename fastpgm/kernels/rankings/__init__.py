"""Kernels of the ranking models."""

TIED = 1 << 14  # added to a code that is tied with the one before it
