"""Which terms each group's model has: treatment coding from the levels that the group uses."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from r2frame._engine.keys.sorting import offsets, sort_rows
from r2frame._engine.machine.jit import Array
from r2frame._verbs.source import Host, Labels, Series
from r2frame.errors import ColumnError

MAX_TERMS = 1024
"""Per group, besides the intercept."""
_MAX_CROSS_PRODUCTS = 10**9
"""Over all groups: 8 GB."""


def split_predictors(roles: dict[str, list[Any]], text: Collection[int]) -> dict[str, list[Any]]:
    """Move the names or columns at the places `text` from `x` to `levels`.

    The engine's sums need a column beside y, so y stands in where no numeric predictor is left.
    """
    numeric = [column for at, column in enumerate(roles["x"]) if at not in text]
    return roles | {"x": numeric or roles.get("y", []), "levels": [roles["x"][at] for at in text]}


@dataclass(slots=True)
class Coding:
    """One text predictor."""

    levels: Series
    pairs: Array
    """group * len(levels) + level, sorted, for each level that a group uses."""
    starts: Array
    """Where each group's pairs start."""
    skipped: int
    """1 if a group's first level is its reference, 0 if every level has a term."""

    @classmethod
    def of_cells(
        cls, host: Host, name: Hashable, cells: Series, groups: Array, count: int, skipped: int
    ) -> tuple["Coding", Array]:
        """The coding of used cells in `count` groups, and each cell's level."""
        segments = sort_rows([host.key(cells, name)])
        levels = segments.group_of_item()
        pairs = np.unique(groups * len(segments) + levels)
        starts = np.searchsorted(pairs, np.arange(count + 1) * len(segments))
        return cls(host.take(cells, segments.firsts()), pairs, starts, skipped), levels

    def sizes(self) -> Array:
        sizes: Array = np.maximum(np.diff(self.starts) - self.skipped, 0)
        return sizes


class Terms:
    """Term 0 of every group is the constant; the predictors' terms follow in the given order."""

    def __init__(self, names: Sequence[Hashable], codings: dict[int, Coding], count: int) -> None:
        self.names, self.codings = names, codings
        """`codings` are by place in `names`."""
        sizes = [codings[at].sizes() if at in codings else 1 for at in range(len(names))]
        self._firsts: list[Array | int] = [1]
        for size in sizes:
            self._firsts.append(self._firsts[-1] + size)
        self.sizes = np.full(count, self._firsts.pop())
        self._refuse_too_many()

    def _refuse_too_many(self) -> None:
        most = int(self.sizes.max(initial=1)) - 1
        if most <= MAX_TERMS and (self.sizes**2).sum() <= _MAX_CROSS_PRODUCTS:
            return
        limit = f"A fit takes at most {MAX_TERMS:,} terms per group"
        if most <= MAX_TERMS:
            limit = f"Groups × terms² may be at most {_MAX_CROSS_PRODUCTS:,}"
        if not self.codings:
            raise ValueError(f"x has {most:,} predictors. {limit}; fit fewer at once.")
        at = max(self.codings, key=lambda at: len(self.codings[at].pairs))
        name, levels = self.names[at], len(self.codings[at].levels)
        raise ColumnError(
            f"Text predictor {name!r} has at least {levels:,} levels, each of which would be a "
            f"term. {limit}. If it is an id, leave it out of x, or pass by={name!r} for one "
            "model each. If it holds numbers, convert it."
        )

    def _first(self, at: int, groups: Array) -> Array | int:
        first = self._firsts[at]
        return first if isinstance(first, int) else first[groups]

    def locate(self, groups: Array, levels: Sequence[Array]) -> tuple[Array, Array]:
        """Some cells' groups, now -1 where a level is unknown, and their term positions."""
        numeric = [at for at in range(len(self.names)) if at not in self.codings]
        positions = np.full((len(groups), len(self.names)), -1)
        known = groups >= 0
        if not known.any():
            return groups, positions
        for column, at in enumerate(numeric):
            positions[:, column] = self._first(at, groups)
        coded = zip(self.codings.items(), levels, strict=True)
        for column, ((at, coding), level) in enumerate(coded, len(numeric)):
            pairs = groups * len(coding.levels) + level
            places = np.searchsorted(coding.pairs, pairs)
            known &= (level >= 0) & (np.append(coding.pairs, -1)[places] == pairs)
            own = places - coding.starts[groups] - coding.skipped
            positions[:, column] = np.where(own >= 0, self._first(at, groups) + own, -1)
        return np.where(known, groups, -1), positions

    def labels(self, host: Host) -> Labels:
        """Every group's term names, in one sequence."""
        starts, names = offsets(self.sizes), ["intercept"]
        codes = np.zeros(starts[-1], np.int64)
        for at, name in enumerate(self.names):
            firsts: Array = starts[:-1] + self._firsts[at]
            if coding := self.codings.get(at):
                groups, levels = np.divmod(coding.pairs, max(len(coding.levels), 1))
                own = np.arange(len(groups)) - coding.starts[groups] - coding.skipped
                codes[(firsts[groups] + own)[own >= 0]] = len(names) + levels[own >= 0]
                names += [f"{name}[{level}]" for level in host.to_list(coding.levels)]
            else:
                codes[firsts] = len(names)
                names.append(str(name))
        return Labels(names, codes)
