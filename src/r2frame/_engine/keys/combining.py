"""Many key columns as a few, since a kernel for dozens of them would take seconds to compile."""

import numpy as np

from r2frame._engine.data.columns import Column, Columns, from_numpy
from r2frame._engine.jit import Array
from r2frame._engine.keys.tables import HashTable
from r2frame._engine.machine.sizes import FEW_ROWS
from r2frame._engine.machine.threads import Span, run, split

_MOST_COLUMNS, _COMBINED = 6, 4


def _combined(columns: list[Column]) -> Column:
    """A column that tells apart all rows that some columns do, and those of different threads."""
    keys, rows = Columns.of(columns), len(columns[0])
    out: Array = np.empty(rows, np.uint32 if rows < 2**32 else np.int64)

    def code(span: Span) -> None:
        table = HashTable(keys.storages, FEW_ROWS)
        for start, stop in span.morsels():
            table.code(keys, start, stop, out[start:stop])
            out[start:stop] += span.start

    run(code, split(rows))
    return from_numpy(out)


def few_columns(columns: list[Column]) -> Columns:
    while len(columns) > _MOST_COLUMNS:
        alike = sorted(columns, key=lambda column: repr(column.storage))  # they share a kernel
        columns = [_combined(alike[at : at + _COMBINED]) for at in range(0, len(alike), _COMBINED)]
    return Columns.of(columns)
