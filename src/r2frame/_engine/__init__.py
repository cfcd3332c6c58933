"""Keys to group codes, rows to mergeable moments. The only numba in the package."""
