"""What a fit calls its columns, where some are worked out from others."""

from collections.abc import Hashable, Sequence
from typing import Any

from r2frame._query.binding import refuse_repeats


def spellings(pinned: Sequence[Any]) -> list[Hashable]:
    """How to print each column that `Source.pin` describes: by its expression, if it has one."""
    return [text for one in pinned for text in (one["texts"] if isinstance(one, dict) else [one])]


def predictor_names(names: Sequence[Hashable], spelled: Sequence[Hashable]) -> list[Hashable]:
    """Their own names, but expressions that would share one go by their spelling."""
    distinct: list[Hashable] = []
    for at, (name, text) in enumerate(zip(names, spelled, strict=True)):
        if text != name and names.count(name) > 1:
            name = text if spelled.count(text) == 1 else f"{text}_{at}"
        distinct.append(name)
    refuse_repeats("x", distinct)
    return distinct
