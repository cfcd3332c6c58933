"""Arrow arrays, tables, datasets and streams, and DuckDB relations."""

from r2frame._hosts.arrow.host import ArrowHost

__all__ = ["ArrowHost"]  # pickled fits name it here
