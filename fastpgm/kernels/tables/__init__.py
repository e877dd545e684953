"""Kernels of the table models."""
