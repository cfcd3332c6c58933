"""polars LazyFrames: a result is a plan that streams the source when it is collected."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from r2frame._hosts.polars.frames import PolarsSelectors, expand, output_names, refuse_ambiguous
from r2frame._hosts.polars.host import POLARS
from r2frame._hosts.streams import Piece, Stream
from r2frame._query.source import Batch, Selection, StateT, Table

_CHUNK_ROWS = 1 << 18
_CALLS_FROM_POOL = pl.__version__.startswith("1.")
"""Waiting for batches in polars' own pool can leave no thread to make them. From version 2, a
deferred frame is made outside it. Before, only the threads that Python started are sure to be."""


def _read(plan: pl.LazyFrame) -> Iterable[pl.DataFrame]:
    if _CALLS_FROM_POOL and threading.current_thread().name.startswith("Dummy-"):
        return plan.collect(engine="in-memory").iter_slices(_CHUNK_ROWS)
    return plan.collect_batches(chunk_size=_CHUNK_ROWS)


@dataclass(slots=True)
class _LazyStream(Stream):
    def frame(
        self,
        step: Callable[[Batch], StateT],
        merge: Callable[[Sequence[StateT]], StateT],
        finish: Callable[[StateT], Table],
    ) -> pl.LazyFrame:
        schema = POLARS.frame(finish(step(self.sample))).schema

        def result(*_: Any) -> Any:
            return POLARS.frame(finish(self.reduce(step, merge)))

        if not _CALLS_FROM_POOL:
            return pl.defer(result, schema=schema)
        return pl.LazyFrame({"start": [0]}).map_batches(
            result,
            schema=schema,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )


class LazySource(PolarsSelectors):
    lazy, in_memory = True, False

    def __init__(self, frame: pl.LazyFrame, progress: bool) -> None:
        self.original, self._progress = frame, progress

    def column_names(self) -> list[Any]:
        return list(self.original.collect_schema())

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        refuse_ambiguous(selectors)
        frame: pl.LazyFrame = self.original
        parts = {
            role: [part for selector in of_role for part in expand(role, selector, frame)]
            for role, of_role in selectors.items()
        }
        names: dict[str, list[Any]] = {
            role: [output_names(part, frame)[0] for part in of_role]
            for role, of_role in parts.items()
        }
        named = {
            f"{role} {at}": part
            for role, of_role in parts.items()
            for at, part in enumerate(of_role)
        }
        # Unlike select alone, this repeats literals and aggregates even if all parts are such.
        plan = frame.with_columns(**named).select(list(named))

        def batch(rows: pl.DataFrame) -> Batch:
            return {
                role: [rows.get_column(f"{role} {at}") for at in range(len(of_role))]
                for role, of_role in parts.items()
            }

        def read() -> Iterator[Piece]:
            return ((batch(rows), int(rows.estimated_size())) for rows in _read(plan))

        empty = batch(pl.DataFrame(schema=plan.collect_schema()))
        return _LazyStream(POLARS, names, empty, read, self._progress)
