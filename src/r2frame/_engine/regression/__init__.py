"""Least squares from each group's co-moments, and the fitted models' values on rows."""
