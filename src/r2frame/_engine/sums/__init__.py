"""Rows to per-group records of sums, and their merge."""
