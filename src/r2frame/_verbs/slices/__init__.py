"""`slices`: where a model's errors are larger than elsewhere."""
