"""polars series, frames, LazyFrames and expressions."""

from r2frame._hosts.polars.host import PolarsHost

__all__ = ["PolarsHost"]  # pickled fits name it here
