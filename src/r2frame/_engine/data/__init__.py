"""Columns as kernels see them."""
