"""Arrow arrays as a host. The other hosts hand their Arrow-backed columns to it."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine.columns import Column, constant, from_arrow, from_numpy, is_readable, to_arrow
from r2frame._engine.jit import Array
from r2frame._engine.ranking import ranks, without_views
from r2frame._engine.reading import to_floats
from r2frame._hosts.complaints import not_numbers
from r2frame._verbs.source import Host, Labels, Table

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_EXACT_POWERS_OF_TEN = 22


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_())


def _decimals_as_floats(chunk: pa.Array) -> pa.Array:
    """The nearest float64s, which Arrow's own cast can miss."""
    kind = chunk.type
    if kind.byte_width == 16 and 0 <= kind.scale <= _EXACT_POWERS_OF_TEN and len(chunk):
        words = np.frombuffer(chunk.buffers()[1], np.int64, 2 * len(chunk), 16 * chunk.offset)
        low, high = words[::2], words[1::2]
        if ((high == low >> 63) & (low < 2**53) & (low > -(2**53))).all():
            missing = ARROW.is_missing(pa.chunked_array([chunk])) if chunk.null_count else None
            return to_arrow(low / 10.0**kind.scale, missing)  # exact operands: one rounding
    return chunk.cast(pa.string()).cast(pa.float64())


def _decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the encodings that kernels do not read."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return pa.chunked_array([chunk.storage for chunk in values.chunks], kind.storage_type)
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return pc.run_end_decode(values)
    return values.cast(pa.float32()) if pa.types.is_float16(kind) else values


def numeric_column(values: pa.ChunkedArray) -> Column | None:
    """The values as numbers, or None if they are of another type."""
    kind = values.type
    if is_readable(kind):
        return from_arrow(values) if _is_number(kind) else None
    if pa.types.is_null(kind):
        return constant(np.nan, len(values))
    if pa.types.is_decimal(kind):
        return from_arrow(pa.chunked_array(map(_decimals_as_floats, values.chunks), pa.float64()))
    if pa.types.is_dictionary(kind):
        return None if kind.value_type in _TEXT else numeric_column(values.cast(kind.value_type))
    decoded = _decoded(values)
    return None if decoded is values else numeric_column(decoded)


def _indices(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([chunk.indices for chunk in values.chunks], values.type.index_type)


def _with_shared_levels(values: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """A dictionary array as one set of levels and each row's index in it."""
    import pyarrow.compute as pc

    dictionaries, indices, first = [], [], 0
    for chunk in values.chunks:
        if not (dictionaries and chunk.dictionary.equals(dictionaries[-1])):
            first += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        indices.append((chunk.indices, first))
    levels = without_views(pa.chunked_array(dictionaries, values.type.value_type))
    if len(dictionaries) <= 1:
        return levels, _indices(values)
    shifted = [pc.add(own.cast(pa.int64()), to_arrow(np.array([by]))[0]) for own, by in indices]
    return levels, pa.chunked_array(shifted, pa.int64())


class ArrowHost(Host):
    def values(self, series: pa.ChunkedArray, name: Hashable) -> Column:
        column = numeric_column(series)
        if column is None:
            raise not_numbers(name, series.type, f"table[{name!r}].cast(pa.float64())")
        return column

    def key(self, series: pa.ChunkedArray, name: Hashable) -> Column:
        series = _decoded(series)
        if pa.types.is_dictionary(series.type):
            if series.type.ordered:
                return from_arrow(_indices(self.take(series, np.arange(len(series)))))
            levels, indices = _with_shared_levels(series)
            return self.key(levels.take(indices), name)
        if pa.types.is_null(series.type):
            return from_numpy(np.zeros(len(series), np.uint8))
        return from_arrow(series) if is_readable(series.type) else ranks(series)

    def stand_in(self, series: pa.ChunkedArray) -> Column | None:
        is_dictionary = pa.types.is_dictionary(series.type)
        return from_arrow(_with_shared_levels(series)[1]) if is_dictionary else None

    def is_text(self, series: pa.ChunkedArray) -> bool:
        return bool(series.type in _TEXT or pa.types.is_dictionary(series.type))

    def is_missing(self, series: pa.ChunkedArray) -> Array:
        if pa.types.is_dictionary(series.type):
            levels, indices = _with_shared_levels(series)
            series = levels.take(indices)
        if not series.null_count and not pa.types.is_floating(series.type):
            return np.zeros(len(series), np.bool_)
        missing: Array = to_floats(from_arrow(series.is_null(nan_is_null=True))) != 0
        return missing

    def take(self, series: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
        kind, chosen = series.type, to_arrow(rows)
        if pa.types.is_dictionary(kind):
            levels, indices = _with_shared_levels(series)
            distinct = levels.drop_null().dictionary_encode().combine_chunks()
            import pyarrow.compute as pc

            codes = pc.index_in(levels, distinct.dictionary).take(indices.take(chosen))
            # Batches with narrow indices can have more levels between them than one could.
            fits = len(distinct.dictionary) <= np.iinfo(str(kind.index_type)).max
            codes = codes.combine_chunks().cast(kind.index_type if fits else pa.int32())
            dictionary = distinct.dictionary.cast(kind.value_type)
            return pa.chunked_array(
                [pa.DictionaryArray.from_arrays(codes, dictionary, ordered=kind.ordered)]
            )
        if pa.types.is_run_end_encoded(kind):
            return self.take(_decoded(series), rows)
        taken = _take_by_chunk(series, rows)
        if pa.types.is_floating(kind) and (missing := self.is_missing(taken)).any():
            return taken.take(to_arrow(np.arange(len(taken)), missing))  # NaN is a missing key
        return taken

    def concat(self, parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
        kind = parts[0].type
        if any(part.type != kind for part in parts):  # indices that `take` widened
            kind = max((part.type for part in parts), key=lambda kind: kind.index_type.bit_width)
            parts = [part.cast(kind) for part in parts]
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], kind)

    def to_arrow(self, series: pa.ChunkedArray) -> pa.ChunkedArray:
        return series

    def to_list(self, series: pa.ChunkedArray) -> list[Any]:
        return list(series.to_pylist())

    def frame(self, table: Table) -> pa.Table:
        return pa.table({name: result_column(column) for name, column in table})


def _take_by_chunk(series: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
    """Arrow's own take first copies all chunks into one, and cannot take string views."""
    kind, pieces, start = series.type, [], 0
    order = np.argsort(rows) if series.num_chunks > 1 else slice(None)
    wanted = rows[order]
    for chunk in series.chunks:
        own = wanted
        if series.num_chunks > 1:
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


def result_column(column: Any) -> Any:
    """A result column as Arrow, with null where undefined. Key series pass through."""
    if isinstance(column, Labels):
        texts = [str(name).encode() for name in column.names]
        ends = pa.py_buffer(np.cumsum([0, *map(len, texts)], dtype=np.int64))
        names = [None, ends, pa.py_buffer(b"".join(texts))]
        return pa.Array.from_buffers(pa.large_string(), len(texts), names).take(
            to_arrow(column.codes)
        )
    if isinstance(column, np.ma.MaskedArray):
        return to_arrow(column.data, np.ma.getmaskarray(column))
    if isinstance(column, np.ndarray):
        return to_arrow(column, np.isnan(column) if column.dtype.kind == "f" else None)
    return column


ARROW = ArrowHost()
