"""The pictures. They draw what the verbs compute, and only this package imports matplotlib."""

try:
    import matplotlib  # noqa: F401
except ImportError:
    raise ImportError(
        "r2.plot needs matplotlib: pip install matplotlib, or install r2frame's plot extra, "
        "r2frame[plot]."
    ) from None
