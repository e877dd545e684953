"""Numba kernels: arrays in, arrays out. Private; callers validate and allocate."""
