"""Checks on arguments that several verbs share."""

import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

_LARGEST = sys.float_info.max


def is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def as_list(selectors: Any) -> list[Any]:
    """Only a list is several selectors: a tuple is one label in pandas."""
    if selectors is None:
        return []
    return list(selectors) if isinstance(selectors, list) else [selectors]


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not is_number(value):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not low <= float(value) <= high:
        bounds = f" from {low:g}" * (low > -math.inf) + f" up to {high:g}" * (high < math.inf)
        raise ValueError(f"{name} must be a number{bounds}, not {value}.")
    return float(value)


def fixed_baseline(baseline: Any) -> float | None:
    """A baseline that is a number, with all 64 bits of an integer. None for a column."""
    if not is_number(baseline):
        return None
    is_integer = isinstance(baseline, Integral)
    if abs(int(baseline)) > _LARGEST if is_integer else not math.isfinite(baseline):
        raise ValueError(f"baseline must be finite, not {baseline}.")
    is_exact = is_integer and -(2**63) <= int(baseline) < 2**64
    return int(baseline) if is_exact else float(baseline)


def confidence_level(value: Any) -> float:
    if not 0 < number("confidence", value) < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {value}.")
    return float(value)


def one_of(name: str, value: Any, options: Sequence[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
