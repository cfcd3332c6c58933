"""Threads, and numbers with more digits or range than float64."""
