"""Decode and pick the rows of Arrow arrays, where Arrow's own functions copy or refuse."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r2frame._engine import Array, from_arrow, to_arrow, to_floats, without_views

TEXT = (pa.string(), pa.large_string(), pa.string_view())


def decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the encodings that kernels do not read, except for dictionaries."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return pa.chunked_array([chunk.storage for chunk in values.chunks], kind.storage_type)
    if pa.types.is_run_end_encoded(kind):
        return pc.run_end_decode(values)
    return values.cast(pa.float32()) if pa.types.is_float16(kind) else values


def shared_levels(values: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """A dictionary array as one list of levels, which may repeat, and each row's index in it."""
    dictionaries: list[pa.Array] = []
    indices, first = [], 0
    for chunk in values.chunks:
        if not (dictionaries and chunk.dictionary.equals(dictionaries[-1])):
            first += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        indices.append((chunk.indices, first))
    levels = without_views(pa.chunked_array(dictionaries, values.type.value_type))
    if len(dictionaries) <= 1:
        return levels, pa.chunked_array([own for own, _ in indices], values.type.index_type)
    shifted = [pc.add(own.cast(pa.int64()), to_arrow(np.array([by]))[0]) for own, by in indices]
    return levels, pa.chunked_array(shifted, pa.int64())


def looked_up(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary array's plain values."""
    levels, indices = shared_levels(values)
    return levels.take(indices)


def is_missing(values: pa.ChunkedArray) -> Array:
    if pa.types.is_dictionary(values.type):
        values = looked_up(values)
    values = decoded(values)
    if not values.null_count and not pa.types.is_floating(values.type):
        return np.zeros(len(values), np.bool_)
    missing: Array = to_floats(from_arrow(values.is_null(nan_is_null=True))) != 0
    return missing


def take(values: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _take_encoded(values, rows)
    if pa.types.is_run_end_encoded(kind):
        return take(decoded(values), rows)
    try:
        taken = _take_by_chunk(values, rows)
    except pa.ArrowNotImplementedError:  # string views inside a struct or list
        return pa.chunked_array(
            [pa.concat_arrays([values[row : row + 1].combine_chunks() for row in rows])]
        )
    if pa.types.is_floating(kind) and (missing := is_missing(taken)).any():
        return taken.take(to_arrow(np.arange(len(taken)), missing))  # NaN is a missing key
    return taken


def _take_encoded(values: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
    """One chunk, whose dictionary has each level once."""
    kind = values.type
    levels, indices = shared_levels(values)
    distinct = levels.take(to_arrow(np.flatnonzero(~is_missing(levels)))).unique()
    codes = pc.index_in(levels, distinct).take(indices.take(to_arrow(rows))).combine_chunks()
    # Batches with narrow indices can have more levels between them than one could.
    fits = len(distinct) <= np.iinfo(str(kind.index_type)).max
    encoded = pa.DictionaryArray.from_arrays(
        codes.cast(kind.index_type if fits else pa.int32()),
        distinct.cast(kind.value_type),
        ordered=kind.ordered,
    )
    return pa.chunked_array([encoded])


def _take_by_chunk(values: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
    """Arrow's own take first copies all chunks into one, and cannot take string views."""
    kind, pieces, start = values.type, [], 0
    order = np.argsort(rows) if values.num_chunks > 1 else slice(None)
    wanted = rows[order]
    for chunk in values.chunks:
        own = wanted
        if values.num_chunks > 1:
            own = wanted[slice(*np.searchsorted(wanted, [start, start + len(chunk)]))] - start
        start += len(chunk)
        if len(own) and kind in (pa.string_view(), pa.binary_view()):
            pieces.append(_take_views(chunk, own))
        elif len(own):
            pieces.append(chunk.take(to_arrow(own)))
    taken = without_views(pa.chunked_array(pieces, kind))
    if not isinstance(order, slice):
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        taken = taken.take(to_arrow(places))
    return taken if taken.type == kind else taken.cast(kind)


def _take_views(chunk: pa.Array, rows: Array) -> pa.Array:
    valid, views, *texts = chunk.buffers()
    fixed = pa.Array.from_buffers(pa.binary(16), len(chunk), [valid, views], offset=chunk.offset)
    return pa.Array.from_buffers(
        chunk.type, len(rows), fixed.take(to_arrow(rows)).buffers() + texts
    )
