"""Arrow's numeric types and encodings as columns that kernels read."""

import numpy as np
import pyarrow as pa

from r2frame._engine import Column, constant, from_arrow, is_readable, to_arrow
from r2frame._hosts.arrow.rows import TEXT, decoded, is_missing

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
            missing = is_missing(pa.chunked_array([chunk])) if chunk.null_count else None
            return to_arrow(low / 10.0**kind.scale, missing)  # exact operands: one rounding
    return chunk.cast(pa.string()).cast(pa.float64())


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
        return None if kind.value_type in TEXT else numeric_column(values.cast(kind.value_type))
    plain = decoded(values)
    return None if plain is values else numeric_column(plain)
