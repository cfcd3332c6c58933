"""Arrow tables, datasets and streams."""

import sys
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from r2frame._hosts.arrow import ARROW
from r2frame._hosts.complaints import absent, duplicated, not_a_name
from r2frame._hosts.streams import Stream
from r2frame._verbs.source import Batch, Selection, Source


def _resolve(selectors: dict[str, list[Any]], columns: list[str]) -> dict[str, list[Any]]:
    for role, names in selectors.items():
        for name in names:
            if not isinstance(name, str):
                raise not_a_name(role, name)
            if columns.count(name) != 1:
                raise duplicated(role, name) if name in columns else absent(role, name, columns)
    return selectors


def _batch(table: pa.Table, names: dict[str, list[Any]]) -> Batch:
    return {role: [table.column(name) for name in own] for role, own in names.items()}


class TableSource(Source):
    host = ARROW

    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        self.original = table
        self._table = table if isinstance(table, pa.Table) else pa.Table.from_batches([table])

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        names = _resolve(selectors, self._table.column_names)
        return Selection(ARROW, names, _batch(self._table, names))


class StreamSource(Source):
    """Anything with `__arrow_c_stream__`. Nothing says that it can be read twice."""

    host, in_memory, repeatable = ARROW, False, False

    def __init__(self, stream: Any, progress: bool) -> None:
        self.original, self._progress, self._spent = stream, progress, False
        self._reader = stream if isinstance(stream, pa.RecordBatchReader) else None

    def _schema(self) -> pa.Schema:
        if self._reader is None:
            self._reader = pa.RecordBatchReader.from_stream(self.original)
        return self._reader.schema

    def _read(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        if self._spent:
            raise TypeError("This stream has been read already. Open it again for another call.")
        self._schema()
        reader, self._spent = self._reader, self._reader is self.original
        self._reader = reader if self._spent else None
        return reader  # type: ignore[return-value]

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        schema = self._schema()
        names = _resolve(selectors, schema.names)
        columns = list(dict.fromkeys(name for own in names.values() for name in own))
        empty = pa.table({name: pa.chunked_array([], schema.field(name).type) for name in columns})

        def read() -> Iterable[Batch]:
            return (_batch(pa.Table.from_batches([part]), names) for part in self._read(columns))

        return Stream(ARROW, names, _batch(empty, names), read, self._progress)


class DatasetSource(StreamSource):
    repeatable = True

    def _schema(self) -> pa.Schema:
        return self.original.schema

    def _read(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        return self.original.scanner(columns=columns).to_reader()  # type: ignore[no-any-return]


class RelationSource(StreamSource):
    """A DuckDB relation, which runs its query again for each reading."""

    repeatable = True

    def _schema(self) -> pa.Schema:
        return pa.RecordBatchReader.from_stream(self.original.limit(0)).schema

    def _read(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        quoted = ", ".join('"{}"'.format(name.replace('"', '""')) for name in columns)
        return pa.RecordBatchReader.from_stream(self.original.project(quoted))  # type: ignore[no-any-return]


def open_arrow(source: Any, progress: bool) -> Source:
    if isinstance(source, pa.Table | pa.RecordBatch):
        return TableSource(source)
    if isinstance(source, getattr(sys.modules.get("pyarrow.dataset"), "Dataset", ())):
        return DatasetSource(source, progress)
    if isinstance(source, getattr(sys.modules.get("duckdb"), "DuckDBPyRelation", ())):
        return RelationSource(source, progress)
    is_column = isinstance(source, pa.ChunkedArray) or type(source).__name__ == "Series"
    if hasattr(source, "__arrow_c_stream__") and not is_column:
        return StreamSource(source, progress)
    raise TypeError(
        "source must be a pandas, polars or Dask frame, or an Arrow table, dataset or stream, "
        f"not {type(source).__name__}. For plain arrays, use r2frame.score."
    )
