"""Arrow's numeric types and encodings as columns that kernels read."""

import numpy as np
import pyarrow as pa

from r2frame._engine import (
    Array,
    Column,
    constant,
    divide_small,
    from_arrow,
    from_numpy,
    is_readable,
    to_arrow,
    to_numpy,
    two_product,
)
from r2frame._hosts.arrow.rows import decoded, is_missing, looked_up
from r2frame._query.source import TEXT
from r2frame._query.times import DAY, NANOSECONDS, SECOND, quotient

_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
_EXACT_POWERS_OF_TEN = 22
_BLOCK = 1 << 14
"""Rows whose temporaries stay in the cache."""


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_())


def _divided(low: Array, high: Array, power: float) -> tuple[Array, Array]:
    """(high · 2⁶⁴ + low) / power, and where that is certain to be the nearest float."""
    upper, lower = ((high << 16) | (low >> 48) & 0xFFFF) * 2.0**48, (low & (2**48 - 1)) * 1.0
    total = upper + lower
    first = total / power
    product, lost = two_product(first, power)
    rest = ((total - product) + (lower - (total - upper)) - lost) / power
    nearest = first + rest * (1 + 2.0**-30)
    return nearest, (nearest == first + rest * (1 - 2.0**-30)) & (high >> 36 == high >> 63)


def _decimals_as_floats(chunk: pa.Array) -> pa.Array:
    """The nearest float64s, which Arrow's own cast can miss. Text gives them too, but slowly."""
    scale, values = chunk.type.scale, pa.chunked_array([chunk])
    if 0 <= scale <= _EXACT_POWERS_OF_TEN:
        width, missing = chunk.type.byte_width, is_missing(values)
        words = to_numpy(values, f"V{width}").view(f"i{min(width, 8)}")
        words = words.reshape(len(chunk), max(width // 8, 1))
        floats, certain = np.empty(len(chunk)), np.ones(len(chunk), np.bool_)
        for large in divide_small(words, 10.0**scale, floats):  # exact operands round once
            for start in range(large.start, large.stop, _BLOCK):
                rows = slice(start, min(start + _BLOCK, large.stop))
                low = words[rows, 0].astype(np.int64)
                high, *beyond = words[rows, 1:].T if width > 8 else [low >> 63]
                floats[rows], certain[rows] = _divided(low, high, 10.0**scale)
                for word in beyond:
                    certain[rows] &= word == high >> 63
        if len(others := np.flatnonzero(~(certain | missing))):
            parsed = values.take(to_arrow(others)).cast(pa.string()).cast(pa.float64())
            floats[others] = to_numpy(parsed, np.float64)
        return to_arrow(floats, missing)
    return chunk.cast(pa.string()).cast(pa.float64())


def in_units(ticks: Array, tick: int, unit: int, missing: Array) -> Column:
    """Counts of `tick` nanoseconds as floats that count `unit` nanoseconds."""
    floats = quotient(ticks, unit // tick) if tick < unit else ticks * float(tick // unit)
    floats[missing] = np.nan
    return from_numpy(floats)


def days_column(values: pa.ChunkedArray) -> Column:
    """Dates or timestamps as days since 1970."""
    values = values.cast(pa.date64()) if values.type == pa.date32() else values
    tick = NANOSECONDS[getattr(values.type, "unit", "ms")]
    return in_units(to_numpy(values), tick, DAY, is_missing(values))


def _intervals(values: pa.ChunkedArray) -> Column | None:
    """DuckDB's durations, unless they count months or overflow as nanoseconds."""
    parts, missing = to_numpy(values, _INTERVAL), is_missing(values)
    rough = parts["days"] * float(DAY) + parts["nanoseconds"]
    if (((parts["months"] != 0) | (np.abs(rough) > 9e18)) & ~missing).any():
        return None
    return in_units(parts["days"].astype(np.int64) * DAY + parts["nanoseconds"], 1, SECOND, missing)


def numeric_column(values: pa.ChunkedArray) -> Column | None:
    """The values as numbers, with durations in seconds, or None if they are of another type."""
    kind = values.type
    if is_readable(kind) and _is_number(kind):
        return from_arrow(values)
    if pa.types.is_duration(kind):
        return in_units(to_numpy(values), NANOSECONDS[kind.unit], SECOND, is_missing(values))
    if pa.types.is_interval(kind):
        return _intervals(values)
    if pa.types.is_null(kind):
        return constant(np.nan, len(values))
    if pa.types.is_decimal(kind):
        return from_arrow(pa.chunked_array(map(_decimals_as_floats, values.chunks), pa.float64()))
    if pa.types.is_dictionary(kind):
        return None if kind.value_type in TEXT else numeric_column(looked_up(values))
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.bool8():
        return None  # what a period stores is not its value
    plain = decoded(values)
    return None if plain is values else numeric_column(plain)
