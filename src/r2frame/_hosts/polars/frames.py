"""polars frames and group-bys: finding the columns of names, expressions and selectors."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from r2frame._hosts.messages import absent, not_a_name
from r2frame._hosts.polars.host import POLARS
from r2frame._verbs.source import Selection, Source
from r2frame.errors import ColumnError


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


@dataclass(frozen=True)
class _GroupKey:
    """A Series that a group_by was given as a key."""

    series: pl.Series


def _group_key(key: Any) -> Any:
    """What polars takes a group_by's argument for."""
    if isinstance(key, pl.Series):
        return _GroupKey(key)
    if isinstance(key, str):
        return pl.col(key) if key == "*" or key[:1] + key[-1:] == "^$" else key
    return key if isinstance(key, pl.Expr) else pl.lit(key)


class PolarsSelectors(Source):
    """What eager and lazy frames share."""

    host = POLARS

    def can_select_several(self, selector: Any) -> bool:
        if isinstance(selector, pl.Expr):
            return selector.meta.has_multiple_outputs()
        return super().can_select_several(selector)

    def pin(self, selectors: list[Any]) -> list[Any]:
        """Plain columns by their names, which any library's frame understands."""
        kept: list[Any] = []
        for selector in selectors:
            if isinstance(selector, pl.Expr) and selector.meta.is_column_selection():
                kept += output_names(selector, self.original)
            else:
                kept.append(selector.series.name if isinstance(selector, _GroupKey) else selector)
        return kept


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
        if (
            len(keys) == 1
            and isinstance(keys[0], Iterable)
            and not isinstance(keys[0], str | pl.Series)
        ):
            keys = list(keys[0])
        for name, key in self._group_by.named_by.items():
            keys.append((pl.col(key) if isinstance(key, str) else key).alias(name))
        return list(map(_group_key, keys))

    def _columns(self, role: str, selector: Any) -> list[pl.Series]:
        frame: pl.DataFrame = self.original
        if isinstance(selector, _GroupKey):
            return [selector.series]
        found = frame.get_column(selector, default=None) if isinstance(selector, str) else None
        if found is not None:
            return [found]
        columns = [frame.select(part).to_series() for part in expand(role, selector, frame)]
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
        batch = {
            role: [column for selector in own for column in self._columns(role, selector)]
            for role, own in selectors.items()
        }
        return Selection(
            POLARS, {role: [s.name for s in own] for role, own in batch.items()}, batch
        )
