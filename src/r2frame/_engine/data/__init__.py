"""Columns as kernels see them, and working memory."""
