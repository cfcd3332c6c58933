"""What r2frame raises and warns with. A bad argument is a plain `ValueError` or `TypeError`."""

from typing import Any


class R2Error(Exception):
    """The base of the errors that concern a frame's columns or values.

    >>> issubclass(r2frame.ColumnError, r2frame.R2Error)
    True
    """


class ColumnError(R2Error, ValueError):
    """A column is absent, duplicated or of the wrong type.

    >>> pd.DataFrame({"y": [1, 3], "p": [1, 2]}).r2.score("Y", "p")
    Traceback (most recent call last):
    r2frame.errors.ColumnError: y: there is no column 'Y'. Did you mean 'y'?...
    """


class DataError(R2Error, ValueError):
    """Some rows hold values that cannot be used.

    >>> r2frame.score([1, 2], [1, 2], weights=[1, -1])
    Traceback (most recent call last):
    r2frame.errors.DataError: Column 'weights' has a negative or infinite weight in 1 row...
    """


class CheckError(R2Error):
    """A `check` failed. `failures` is an eager frame of every failing group.

    >>> df = pl.DataFrame({"g": [*"aabb"], "y": [1, 3, 2, 6], "p": [1, 2, 5, 3]})
    >>> try:
    ...     df.r2.check("y", "p", by="g", at_least=0.4)
    ... except r2frame.CheckError as error:
    ...     error.failures["g"].to_list()
    ['b']
    """

    def __init__(self, message: str, failures: Any = None) -> None:
        super().__init__(message)
        self.failures = failures


class DroppedRowsWarning(UserWarning):
    """Rows with a known y were left out: of a float, or of one model for another's sake.

    Passing `missing` silences it.

    >>> pd.DataFrame({"y": [1, 3, 9], "p": [1, 2, None]}).r2.score("y", "p", missing="drop")
    0.5
    """


class UndefinedScoreWarning(UserWarning):
    """A score that is returned as a float is NaN. The message gives the cause.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=r2frame.UndefinedScoreWarning):
    ...     r2frame.score([1, 1], [1, 2])
    nan
    """
