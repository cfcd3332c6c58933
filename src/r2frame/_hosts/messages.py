"""The errors that every host gives in the same words."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any

from r2frame.errors import ColumnError

_LISTED = 12


def absent(role: str, name: Hashable, columns: Iterable[Hashable]) -> ColumnError:
    columns = list(columns)
    folded = {str(column).strip().casefold(): column for column in columns}
    near = [folded[text] for text in get_close_matches(str(name).strip().casefold(), folded)]
    near += [c for c in columns if isinstance(c, tuple) and name in c and c not in near][:3]
    message = f"{role}: there is no column {name!r}. "
    if near:
        message += f"Did you mean {' or '.join(map(repr, near))}? "
    elif isinstance(name, tuple) and all(part in columns for part in name):
        message += "For several columns, pass a list. "
    more = f" and {len(columns) - _LISTED:,} more" if len(columns) > _LISTED else ""
    return ColumnError(f"{message}The columns are {columns[:_LISTED]}{more}.")


def duplicated(role: str, name: Hashable) -> ColumnError:
    return ColumnError(
        f"{role}: more than one column is named {name!r}. Rename or drop the others."
    )


def not_numbers(name: Hashable, kind: object, cast: str) -> ColumnError:
    return ColumnError(f"Column {name!r} has type {kind}, not numbers. Convert it with {cast}.")


def not_groupable(name: Hashable, kind: object) -> ColumnError:
    return ColumnError(
        f"Column {name!r} holds values ({kind}) that cannot be grouped. Convert it to text."
    )


def not_a_name(role: str, selector: Any, wanted: str = "a column name") -> TypeError:
    kind = type(selector).__name__
    message = f"{role} must be {wanted}, not {kind}."
    if isinstance(selector, tuple | set):
        message += " For several columns, pass a list."
    elif hasattr(selector, "__len__") and kind != "Expr":
        message += " Pass the column's name; for arrays outside a frame, use r2frame.score."
    return TypeError(message)
