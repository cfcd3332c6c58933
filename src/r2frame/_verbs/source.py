"""What verbs need from a frame library (a *host*) and from a source of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from r2frame._engine import Array, Column

Series = Any
"""One column, in its host's own type."""
Batch = dict[str, list[Series]]
"""Some rows of the columns that each argument selects."""
Table = list[tuple[Hashable, Any]]
"""Named result columns: host series, `Labels`, or arrays with NaN or a mask where undefined."""
State = TypeVar("State", bound=Sized)


@dataclass(frozen=True, slots=True)
class Labels:
    """A result column whose row i is names[codes[i]]."""

    names: Sequence[Hashable]
    codes: Array


class Host(ABC):
    """Operations on one library's series and frames. Hosts hold no state."""

    name: str

    @abstractmethod
    def values(self, series: Series, name: Hashable) -> Column:
        """The series as numbers, or a `ColumnError`."""

    @abstractmethod
    def key(self, series: Series, name: Hashable) -> Column:
        """A column that groups and sorts as the series does, missing values last."""

    def stand_in(self, series: Series) -> Column | None:
        """A cheaper key, if any. It may sort otherwise, and may tell equal values apart."""
        return None

    @abstractmethod
    def is_text(self, series: Series) -> bool:
        """Whether the series is text or categorical."""

    @abstractmethod
    def is_missing(self, series: Series) -> Array: ...

    @abstractmethod
    def take(self, series: Series, rows: Array) -> Series: ...

    @abstractmethod
    def with_missing(self, series: Series) -> Series:
        """The series and then a missing value, in the nearest type that can hold one."""

    @abstractmethod
    def concat(self, parts: Sequence[Series]) -> Series: ...

    @abstractmethod
    def to_arrow(self, series: Series) -> pa.ChunkedArray: ...

    @abstractmethod
    def to_list(self, series: Series) -> list[Any]: ...

    @abstractmethod
    def frame(self, table: Table) -> Any: ...


@dataclass(slots=True)
class Selection:
    """The selected columns of an eager source. Other sources override how they are read."""

    host: Host
    names: dict[str, list[Hashable]]
    sample: Batch
    """Columns of the right types: all rows of an eager source, none of any other."""

    def reduce(
        self, step: Callable[[Batch], State], merge: Callable[[Sequence[State]], State]
    ) -> State:
        """Read all rows now."""
        return step(self.sample)

    def frame(
        self,
        step: Callable[[Batch], State],
        merge: Callable[[Sequence[State]], State],
        finish: Callable[[State], Table],
    ) -> Any:
        """The result as a frame, which is lazy if the source is."""
        return self.host.frame(finish(self.reduce(step, merge)))


class Source(ABC):
    """A user's frame, groupby or stream."""

    host: Host
    original: Any
    """What `check` returns."""
    lazy = False
    """Whether results are lazy frames."""
    in_memory = True
    repeatable = True
    drop_missing_keys = False

    def group_keys(self) -> list[Any] | None:
        """The selectors that a groupby fills in as `by`."""
        return None

    @abstractmethod
    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        """Find the columns that each argument names."""

    def can_select_several(self, selector: Any) -> bool:
        """Whether a selector is like a list, however many columns it finds."""
        return isinstance(selector, list)

    def pin(self, selectors: list[Any]) -> list[Any]:
        """Selectors that mean in any other frame what they mean in this one, and hold no data."""
        return selectors

    def aligned(self, table: Table) -> Any:
        """A frame with one row for each of this in-memory source's."""
        return self.host.frame(table)
