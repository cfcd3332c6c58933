"""polars frames and group-bys: finding the columns of names, expressions and selectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from r2frame._hosts.arrays.numbers import one_dimensional
from r2frame._hosts.messages import absent, not_a_name, unnamed
from r2frame._hosts.polars.host import POLARS
from r2frame._hosts.polars.inspecting import is_row_wise, meaning, neighbour_reader, spelled
from r2frame._query.keys import Keys
from r2frame._query.source import Selection, Source, computed, not_repeatable
from r2frame.errors import ColumnError

_TIME_TYPES = {"M8[D]", *(f"{kind}8[{unit}]" for kind in "Mm" for unit in ("ms", "us", "ns"))}
"""Those of numpy that polars reads."""


def expand(role: str, selector: Any, frame: pl.DataFrame | pl.LazyFrame) -> list[pl.Expr]:
    """One expression for each column that a name, expression or selector stands for."""
    schema = frame.collect_schema()
    if isinstance(selector, str):
        if selector not in schema:
            raise absent(role, selector, schema)
        return [pl.nth(list(schema).index(selector))]  # pl.col would read "*" and "^a$" as patterns
    if not isinstance(selector, pl.Expr):
        raise not_a_name(role, selector, "a column name or a polars expression")
    try:
        names = output_names(selector, frame)
    except pl.exceptions.ColumnNotFoundError as error:
        lost = [name for name in selector.meta.root_names() if name not in schema]
        raise absent(role, lost[0], schema) if lost else ColumnError(f"{role}: {error}") from None
    if len(names) == 1 and not selector.meta.has_multiple_outputs():
        return [selector]
    if selector.meta.is_column_selection():
        return [expand(role, name, frame)[0] for name in names]
    return [pl.struct(selector).struct[at].alias(name) for at, name in enumerate(names)]


def output_names(expression: pl.Expr, frame: pl.DataFrame | pl.LazyFrame) -> list[str]:
    return frame.lazy().select(expression).collect_schema().names()


def refuse_ambiguous(selectors: dict[str, list[Any]]) -> None:
    """With `by`, a row's neighbours could be those in its group, or those in the frame."""
    for role, of_role in selectors.items() if selectors.get("by") else ():
        for selector in of_role if role != "by" else ():
            if isinstance(selector, pl.Expr) and (method := neighbour_reader(selector)):
                raise ValueError(
                    f"{role}: {method} reads neighbouring rows, which with by is ambiguous. For "
                    "those within each group, add .over(keys). For those in the whole frame, "
                    "across groups, add it as a column with with_columns first."
                )


def _spellings(expression: pl.Expr, names: list[str]) -> list[str]:
    """An alias is how its author wants to read it."""
    is_named = not expression.meta.eq(expression.meta.undo_aliases())
    return names if is_named else [spelled(expression, name) for name in names]


def _from_numpy(role: str, array: Any) -> pl.Series:
    array = one_dimensional(role, array)
    values, kind = np.ma.getdata(array), array.dtype.kind
    if kind in "Mm" and array.dtype.str[1:] not in _TIME_TYPES:
        values = values.astype(f"{kind}8[us]")
    elif not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    series = pl.Series(values.tolist(), strict=False) if kind == "O" else pl.Series(values)
    return series.scatter(np.flatnonzero(array.mask), None) if np.ma.is_masked(array) else series


def _group_key(key: Any) -> Any:
    """What polars takes a group_by's argument for."""
    if isinstance(key, str):
        return pl.col(key) if key == "*" or key[:1] + key[-1:] == "^$" else key
    return key if isinstance(key, pl.Expr | pl.Series) else pl.lit(key)


class PolarsSelectors(Source):
    """What eager and lazy frames share."""

    host = POLARS

    def can_select_several(self, selector: Any) -> bool:
        if isinstance(selector, pl.Expr):
            return selector.meta.has_multiple_outputs()
        return super().can_select_several(selector)

    def pin(self, role: str, selectors: list[Any]) -> list[Any]:
        frame, kept = self.original, []
        for at, selector in enumerate(selectors):
            if isinstance(selector, pl.Expr):
                kept += self._pin_expression(selector)
            elif isinstance(selector, str):
                kept.append(selector)
            else:
                name = getattr(selector, "name", "")
                is_column = name in frame and frame[name].equals(selector, check_dtypes=True)
                name = name or unnamed(role, at, len(selectors))
                text = f"f({name})" if name in frame else name
                kept.append(name if is_column else computed(name, text))
        return kept

    def _pin_expression(self, expression: pl.Expr) -> list[Any]:
        """Plain columns by their names, which any library's frame understands."""
        names, schema = output_names(expression, self.original), self.original.collect_schema()
        if not names or expression.meta.is_column_selection():
            return names
        pinned = computed(names[0], *_spellings(expression, names))
        if is_row_wise(expression, schema):
            pinned |= {"kind": "polars", "expression": expression}
            pinned["meaning"] = meaning(expression, schema)
        return [pinned]

    def unpin(self, role: str, pinned: Any) -> Any:
        if isinstance(pinned, pl.Expr):  # a stored fit can hold one that was never checked
            expand(role, pinned, self.original)
            pinned = self._pin_expression(pinned)[0]
        if not (isinstance(pinned, dict) and pinned["kind"] == "polars"):
            return super().unpin(role, pinned)
        name, expression, schema = pinned["name"], pinned["expression"], self.original.schema
        if pinned["meaning"][0] != str(expression):
            raise not_repeatable(role, name, "was pickled with another version of polars")
        expand(role, expression, self.original)  # names an absent column
        if pinned["meaning"] != meaning(expression, schema):
            raise not_repeatable(role, name, "selects other columns here than in the fit")
        return expression


class PolarsSource(PolarsSelectors):
    def __init__(self, source: Any) -> None:
        self._group_by = None if isinstance(source, pl.DataFrame) else source
        self.original = source if self._group_by is None else source.df

    def group_keys(self) -> list[Any] | None:
        if self._group_by is None:
            return None
        if self._group_by.predicates:
            raise TypeError("r2 cannot follow having(). Filter the result instead.")
        keys = list(self._group_by.by)
        only = keys[0] if len(keys) == 1 else None
        if isinstance(only, Iterable) and not isinstance(only, str | pl.Series):
            keys = list(only)
        for name, key in self._group_by.named_by.items():
            keys.append((pl.col(key) if isinstance(key, str) else key).alias(name))
        return list(map(_group_key, keys))

    def group_order(self, keys: Keys) -> Keys | None:
        keeps_order = self._group_by is not None and self._group_by.maintain_order
        return keys.first_seen() if keeps_order else None

    def _evaluated(self, role: str, expression: pl.Expr) -> pl.Series:
        """On a group_by, within each group."""
        frame: pl.DataFrame = self.original
        keys = self.group_keys()
        if role == "by" or keys is None or is_row_wise(expression, frame.schema):
            return frame.select(expression).to_series()
        groups = self.select({"by": keys}).sample["by"]
        try:
            windows = [key.alias(f"key {at}") for at, key in enumerate(groups)]
            return frame.select(expression.over(windows)).to_series()
        except (pl.exceptions.ShapeError, pl.exceptions.ComputeError) as error:
            raise ColumnError(
                f"{role}: the expression must give a value for each row of a group, or one for "
                f"the group. polars says: {error}"
            ) from None

    def _columns(self, role: str, selector: Any, at: int, count: int) -> list[pl.Series]:
        frame: pl.DataFrame = self.original
        if isinstance(selector, str):
            if (found := frame.get_column(selector, default=None)) is not None:
                return [found]
        elif isinstance(selector, pl.Series | np.ndarray):
            series = selector if isinstance(selector, pl.Series) else _from_numpy(role, selector)
            return [series if series.name else series.alias(unnamed(role, at, count))]
        columns = [self._evaluated(role, part) for part in expand(role, selector, frame)]
        for at, column in enumerate(columns):
            if len(column) == 1 != frame.height:  # a literal or an aggregate
                columns[at] = column.new_from_index(0, frame.height)
            elif len(column) != frame.height:
                raise ColumnError(
                    f"{role}: {column.name!r} has {len(column):,} rows, but the frame has "
                    f"{frame.height:,}. Use an expression that keeps every row."
                )
        return columns

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        if self._group_by is None:
            refuse_ambiguous(selectors)
        batch: dict[str, list[Any]] = {role: [] for role in selectors}
        names: dict[str, list[Any]] = {role: [] for role in selectors}
        for role, of_role in selectors.items():
            for at, selector in enumerate(of_role):
                for series in self._columns(role, selector, at, len(of_role)):
                    batch[role].append(series)
                    names[role].append(series.name)
        return Selection(POLARS, names, batch, rows=self.original.height)
