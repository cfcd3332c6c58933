"""Read the rows that `plot.fit` draws: all of a small group, and a sample of a large one."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from r2frame._engine import Array, Grouping, from_arrow, to_floats
from r2frame._verbs.binding import Query
from r2frame._verbs.fit.matching import match
from r2frame._verbs.keys import Keys
from r2frame._verbs.source import Batch, Series

SAMPLE = 200_000
PANEL, X, Y, PRED, BASELINE, WEIGHT = range(6)
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def ticks_a_day(query: Query, batch: Batch) -> float | None:
    """None unless x holds dates or timestamps."""
    if "x" not in batch:
        return None
    series = batch["x"][0]
    try:
        kind = query.host.to_arrow(query.host.take(series, np.arange(min(len(series), 1)))).type
    except pa.ArrowException:
        return None
    if pa.types.is_date(kind):
        return 1 if kind == pa.date32() else _TICKS_A_DAY["ms"]
    return _TICKS_A_DAY[kind.unit] if pa.types.is_timestamp(kind) else None


@dataclass(slots=True)
class Sampler:
    """Reduces batches to arrays indexed [row, field], with times as days since 1970."""

    query: Query
    keys: Keys
    """Of the groups that have a panel."""
    sizes: Array
    day: float | None

    def _panels(self, batch: Batch, rows: int) -> Array:
        """Each row's panel, or -1."""
        if not self.keys or not rows:
            return np.zeros(rows, np.int8)
        grouping = Grouping(self.query.keys(batch), rows)
        groups = grouping.row_groups()
        return match(self.keys, grouping.keys).astype(np.int8).take(groups)

    def _x(self, series: Series) -> Array:
        host = self.query.host
        if self.day is None:
            return to_floats(host.values(series, self.query.names["x"][0]))
        days: Array = to_floats(from_arrow(host.to_arrow(series))) / self.day
        return days

    def step(self, batch: Batch) -> Array:
        query, rows = self.query, len(batch["y"][0])
        panels = self._panels(batch, rows)
        chances = np.append(SAMPLE / np.maximum(self.sizes, 1), 0).astype(np.float32)
        kept = np.flatnonzero(np.random.default_rng(0).random(rows, np.float32) < chances[panels])
        batch = {
            r: [query.host.take(s, kept) for s in own] for r, own in batch.items() if r != "by"
        }
        x = batch.pop("x", None)
        y, pred, *others = map(to_floats, query.values(batch))
        baseline = others[0] if query.has_baseline else np.zeros(len(kept))
        weight = others[-1] if query.weighted else np.ones(len(kept))
        points = np.column_stack(
            [panels[kept], self._x(x[0]) if x else pred, y, pred, baseline, weight]
        )
        drawn: Array = points[np.isfinite(points).all(axis=1) & (weight > 0)]
        return drawn
