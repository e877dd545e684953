"""Kernels of the ranking models."""
