"""Fold a stream of batches into one state, in memory that follows the groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from r2frame._verbs.source import Batch, Selection, State, Table

_CELLS_PER_STEP = 1 << 24
"""Small batches are joined, without a copy, up to this many values: a step has a fixed cost."""
_MOST_JOINED = 2048
_MOST_PENDING = 64


def _rows(batch: Batch) -> int:
    return len(batch["y"][0])


def _with_progress(batches: Iterable[Batch]) -> Iterator[Batch]:
    try:
        from tqdm.auto import tqdm
    except ImportError:
        raise ImportError("progress=True needs tqdm: pip install 'r2frame[progress]'") from None
    with tqdm(desc="r2frame", unit=" rows", unit_scale=True) as bar:
        for batch in batches:
            yield batch
            bar.update(_rows(batch))


@dataclass(slots=True)
class Stream(Selection):
    read: Callable[[], Iterable[Batch]]
    progress: bool

    def _joined(self) -> Iterator[Batch]:
        enough = _CELLS_PER_STEP // sum(map(len, self.sample.values()))
        held: list[Batch] = []
        rows = 0
        for batch in _with_progress(self.read()) if self.progress else self.read():
            if _rows(batch):
                held.append(batch)
                rows += _rows(batch)
            if rows >= enough or len(held) == _MOST_JOINED:
                yield self._join(held)
                held, rows = [], 0
        if held:
            yield self._join(held)

    def _join(self, batches: list[Batch]) -> Batch:
        return {
            role: [
                self.host.concat(parts) for parts in zip(*(b[role] for b in batches), strict=True)
            ]
            for role in self.sample
        }

    def reduce(
        self, step: Callable[[Batch], State], merge: Callable[[Sequence[State]], State]
    ) -> State:
        empty = step(self.sample)  # a column of the wrong type fails before any is read
        states: list[State] = []
        for state in map(step, self._joined()):
            states.append(state)
            # Merging only when the new states outweigh the merged one keeps the total linear.
            if sum(map(len, states)) > 3 * len(states[0]) or len(states) > _MOST_PENDING:
                states = [merge(states)]
        return merge(states) if len(states) > 1 else (states or [empty])[0]

    def frame(
        self,
        step: Callable[[Batch], State],
        merge: Callable[[Sequence[State]], State],
        finish: Callable[[State], Table],
    ) -> Any:
        finish(step(self.sample))  # a clash of names fails before any row is read
        return self.host.frame(finish(self.reduce(step, merge)))
