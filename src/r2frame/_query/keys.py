"""The key columns of some rows or groups. They stay in their host's own type throughout."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from r2frame._engine import Array, Column, Segments, sort_rows
from r2frame._query.source import Host, Series
from r2frame._query.text import MISSING, as_text


@dataclass(slots=True)
class Keys:
    """Without columns, it is false, and stands for the one group of all rows."""

    host: Host
    names: Sequence[Hashable]
    series: Sequence[Series]

    def __len__(self) -> int:
        return len(self.series)

    def columns(self) -> list[Column]:
        return list(map(self.host.key, self.series, self.names))

    def surrogates(self) -> list[Column]:
        return [
            self.host.surrogate_key(series) or self.host.key(series, name)
            for series, name in zip(self.series, self.names, strict=True)
        ]

    def segments(self) -> Segments:
        return sort_rows(self.columns())

    def take(self, rows: Array) -> "Keys":
        return Keys(self.host, self.names, [self.host.take(own, rows) for own in self.series])

    def leading(self, rows: Array, levels: Array) -> "Keys":
        """Some rows, each with only its first so many keys. The others are missing."""
        series = [
            self.host.take(self.host.with_missing(own), np.where(levels > at, rows, len(own)))
            for at, own in enumerate(self.series)
        ]
        return Keys(self.host, self.names, series)

    def pick(self, places: Iterable[int]) -> "Keys":
        """Some of the columns."""
        places = list(places)
        return Keys(
            self.host, [self.names[at] for at in places], [self.series[at] for at in places]
        )

    def is_missing(self) -> Array:
        """Whether each row lacks any of the keys."""
        missing: Array = np.any([self.host.is_missing(own) for own in self.series], axis=0)
        return missing

    def texts(self) -> list[list[str]]:
        """Each column's values as text."""
        return [
            [
                MISSING if absent else as_text(value)
                for value, absent in zip(self.host.to_list(s), self.host.is_missing(s), strict=True)
            ]
            for s in self.series
        ]

    @staticmethod
    def concat(parts: Sequence["Keys"]) -> "Keys":
        host, columns = parts[0].host, zip(*(part.series for part in parts), strict=True)
        return Keys(host, parts[0].names, list(map(host.concat, columns)))
