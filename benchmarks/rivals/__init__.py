"""The same jobs, written as an expert would write them without r2frame."""
