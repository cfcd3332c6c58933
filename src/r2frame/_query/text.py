"""Values as people read them, in messages, labels and printed tables."""

import re
from datetime import datetime
from typing import Any

MISSING = "(missing)"
_NUMBER = re.compile(r"\s*[-+]?\d*\.?\d+([eE][-+]?\d+)?\s*")


def as_text(value: Any) -> str:
    """A key for people to read: times on their own clock, and midnights as days."""
    if isinstance(value, datetime):
        return str(value.replace(tzinfo=None)).removesuffix(" 00:00:00")
    return str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(value: Any) -> str:
    """On one line, with control characters as their escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def looks_like_a_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))
