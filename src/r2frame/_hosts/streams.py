"""Fold a stream of batches into one state, in memory that follows the groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from r2frame._query.source import Batch, Selection, StateT, Table

# A step has a fixed cost, so small batches are joined, without a copy, up to these limits.
_ROWS_PER_STEP, _BYTES_PER_STEP = 1 << 22, 1 << 27
_MOST_JOINED = 2048
_MOST_PENDING = 64


Piece = tuple[Batch, int]
"""A batch, and the further bytes that stay in memory while it is held."""


def _rows(batch: Batch) -> int:
    return len(batch["y"][0])


def _with_progress(pieces: Iterable[Piece]) -> Iterator[Piece]:
    try:
        from tqdm.auto import tqdm
    except ImportError:
        raise ImportError("progress=True needs tqdm: pip install 'r2frame[progress]'") from None
    with tqdm(desc="r2frame", unit=" rows", unit_scale=True) as bar:
        for piece in pieces:
            yield piece
            bar.update(_rows(piece[0]))


@dataclass(slots=True)
class Stream(Selection):
    read: Callable[[], Iterable[Piece]]
    progress: bool

    def _joined(self) -> Iterator[Batch]:
        held: list[Batch] = []
        rows = size = 0
        for batch, further_bytes in _with_progress(self.read()) if self.progress else self.read():
            if _rows(batch):
                held.append(batch)
                rows, size = rows + _rows(batch), size + further_bytes
            if rows >= _ROWS_PER_STEP or size >= _BYTES_PER_STEP or len(held) == _MOST_JOINED:
                yield self._join(held)
                held, rows, size = [], 0, 0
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
        self, step: Callable[[Batch], StateT], merge: Callable[[Sequence[StateT]], StateT]
    ) -> StateT:
        empty = step(self.sample)  # a column of the wrong type fails before any is read
        states: list[StateT] = []
        for state in map(step, self._joined()):
            states.append(state)
            # Merging only when the new states outweigh the merged one keeps the total linear.
            if sum(map(len, states)) > 3 * len(states[0]) or len(states) > _MOST_PENDING:
                states = [merge(states)]
        return merge(states) if len(states) > 1 else (states or [empty])[0]

    def frame(
        self,
        step: Callable[[Batch], StateT],
        merge: Callable[[Sequence[StateT]], StateT],
        finish: Callable[[StateT], Table],
    ) -> Any:
        finish(step(self.sample))  # a clash of names fails before any row is read
        return self.host.frame(finish(self.reduce(step, merge)))
