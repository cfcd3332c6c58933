"""pandas series, frames and groupbys."""

from r2frame._hosts.pandas.host import PandasHost

__all__ = ["PandasHost"]  # pickled fits name it here
