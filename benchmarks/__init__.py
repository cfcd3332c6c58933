"""r2frame against its rivals. Run `python -m benchmarks --help` from the repository's root."""
