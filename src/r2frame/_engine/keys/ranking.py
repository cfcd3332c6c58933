"""Keys that do not fit in a few words become integer ranks first."""

from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine.data.columns import Column, from_arrow, from_numpy


def without_views(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow can neither sort nor take string views."""
    if values.type == pa.string_view():
        return values.cast(pa.large_string())
    if values.type == pa.binary_view():
        return values.cast(pa.large_binary())
    return values


def ranks(values: pa.ChunkedArray) -> Column:
    """Integers that group and sort as the values do."""
    if pa.types.is_nested(values.type):
        items = [_sortable(item) for item in values.to_pylist()]
        places = {item: place for place, item in enumerate(sorted(set(items)))}
        return from_numpy(np.fromiter(map(places.__getitem__, items), np.int64, len(items)))
    if not len(values):
        return from_numpy(np.empty(0, np.int64))
    import pyarrow.compute as pc  # slow to import, and seldom needed

    encoded = values.dictionary_encode()
    levels = without_views(pa.chunked_array([encoded.chunks[-1].dictionary]))
    level_ranks = pc.rank(levels, tiebreaker="dense")
    chunks = [level_ranks.take(chunk.indices) for chunk in encoded.chunks]
    return from_arrow(pa.chunked_array(chunks, level_ranks.type))


def _sortable(item: Any) -> tuple[Any, ...]:
    if item is None:
        return (2,)
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, list | tuple):
        return (0, tuple(map(_sortable, item)))
    return (0, item) if item == item else (1,)
