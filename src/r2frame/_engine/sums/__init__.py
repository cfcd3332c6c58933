"""Rows to per-group sums, and their merge."""
