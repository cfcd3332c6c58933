"""numpy's objects and durations as columns that kernels read."""

import sys
from collections.abc import Hashable
from decimal import Decimal
from numbers import Integral, Real

import numpy as np

from r2frame._engine import Array, Column, from_numpy
from r2frame._hosts.arrow.numbers import in_units
from r2frame._query.times import SECOND, Duration, nanoseconds, seconds
from r2frame.errors import DataError

_NUMBERS = (float, int, Real, Decimal, np.bool_)


def _from_objects(objects: Array, name: Hashable) -> Column | None:
    pandas = sys.modules.get("pandas")
    gaps = {type(getattr(pandas, gap, None)) for gap in ("NA", "NaT")} | {type(None)}
    kinds = set(map(type, objects))
    if not all(issubclass(kind, _NUMBERS) or issubclass(kind, Duration) for kind in kinds - gaps):
        return None
    missing = np.zeros(len(objects), np.bool_)
    if kinds & gaps:
        missing = np.fromiter(map(gaps.__contains__, map(type, objects)), np.bool_, len(objects))
    if kinds - gaps != {float}:  # a NaN among integers or durations
        missing[~missing] = objects[~missing] != objects[~missing]
    present = objects[~missing]
    dtype: type = np.float64
    if any(issubclass(kind, Duration) for kind in kinds):
        if not all(isinstance(one, Duration) for one in present):
            return None
        present = np.array([seconds(name, one) for one in present])
    elif any(issubclass(kind, Integral) for kind in kinds):
        floats = present.astype(np.float64)
        if np.abs(floats).max(initial=0) >= 2**53 and (floats == np.floor(floats)).all():
            low, high = min(present), max(present)
            if low >= -(2**63) and high < 2**63:
                dtype = np.int64
            elif low >= 0 and high < 2**64:
                dtype = np.uint64
    values: Array = np.zeros(len(objects), dtype)
    values[~missing] = present
    return from_numpy(values, missing)


def objects_as_numbers(objects: Array, name: Hashable) -> Column | None:
    """Python numbers, as integers if they all are and fit, or durations. None for anything else."""
    try:
        return _from_objects(objects, name)
    except ArithmeticError:
        raise DataError(
            f"Column {name!r} holds a number that float64 cannot: one beyond 1e308, or a "
            "signalling NaN. Replace it with None."
        ) from None


def numpy_durations(durations: Array, name: Hashable) -> Column:
    tick = nanoseconds(name, np.ones(1, np.int64).astype(durations.dtype)[0])
    if (tick < SECOND and SECOND % tick) or (tick > SECOND and tick % SECOND):  # such as m8[7ms]
        durations, tick = durations.astype("m8[ns]"), 1
    return in_units(durations.astype(np.int64), tick, SECOND, np.isnat(durations))


def one_dimensional(name: str, array: Array) -> Array:
    """A column vector counts as one, as models often predict those."""
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}.")
    return np.asanyarray(array.A if isinstance(array, np.matrix) else array).reshape(-1)
