"""Items in groups."""

from dataclasses import dataclass

import numpy as np

from r2frame._engine.data.arrays import take
from r2frame._engine.jit import Array
from r2frame._engine.machine.threads import for_each_morsel


@dataclass(slots=True)
class Segments:
    """Items in groups: group g is order[starts[g] : starts[g + 1]], in the items' own order."""

    order: Array
    starts: Array

    @classmethod
    def whole(cls, items: int) -> "Segments":
        return cls(np.arange(items), np.array([0, items]))

    @classmethod
    def apart(cls, items: int) -> "Segments":
        return cls(np.arange(items), np.arange(items + 1))

    @classmethod
    def of_groups(cls, groups: Array, count: int) -> "Segments":
        """From each item's group. A group may be empty, and items of group `count` are left out."""
        starts = offsets(np.bincount(groups, minlength=count + 1)[:count])
        return cls(groups.argsort(kind="stable")[: starts[-1]], starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def firsts(self) -> Array:
        return self.order if len(self) == len(self.order) else take(self.order, self.starts[:-1])

    def sizes(self) -> Array:
        sizes: Array = self.starts[1:] - self.starts[:-1]
        return sizes

    def group_of_item(self, dtype: type = np.int64) -> Array:
        groups: Array = np.empty(len(self.order), dtype)

        def number(first: int, end: int) -> None:
            starts = self.starts[first : end + 1]
            numbers: Array = np.arange(first, end, dtype=dtype).repeat(starts[1:] - starts[:-1])
            groups[self.order[starts[0] : starts[-1]]] = numbers

        for_each_morsel(number, len(self), 2 * len(self.order) / max(len(self), 1))
        return groups


def offsets(sizes: Array) -> Array:
    """Where each of some consecutive runs starts, then where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts
