"""A group's record while rows are added to it, and the rule that keeps its sums accurate.

Centred factors are summed about a *shift*, a value near their mean. Such sums lose digits as they
grow long, or heavy beside the rows that chose the shift. Before that can matter, a record is
*flushed*: copied to a log, to be merged later, and started afresh about its mean.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from r2frame._engine.data.reading import leading, least, settled
from r2frame._engine.jit import (
    LANES,
    Array,
    Buffer,
    Value,
    Variable,
    each,
    finish,
    padded,
    when,
    where,
)
from r2frame._engine.machine.precision import (
    DoubleDouble,
    Number,
    Numbers,
    Precision,
    parts_of,
    rounded,
    select,
)
from r2frame._engine.sums.layout import ROWS, WEIGHT, Layout

# A sum's relative error is under 2**-53 * its rows * its weight / the weight behind its shift.
_ERROR_BUDGET = 8192.0
_MOST_ROWS = 2048.0
_WEIGHT_SPREAD = 8.0
"""A record takes rows up to this many times as heavy as those before."""


class Centred(NamedTuple):
    """A centred factor in a kernel: its number, the fields of its sums, and its value in a row."""

    at: Any
    sum_field: Any
    squares_field: Any | None
    value: Number


@dataclass(frozen=True, eq=False)
class Shape:
    """Where a record keeps what: the layout's fields, with shifts for its means, and its limits."""

    layout: Layout
    precision: Precision
    long: bool
    """Whether shifts have a low part, for 64-bit integers."""

    @cached_property
    def first_low(self) -> int:
        return self.layout.first_product

    @cached_property
    def most_rows(self) -> int:
        return self.first_low + self.long * len(self.layout.centred)

    @cached_property
    def head(self) -> int:
        """The fields before any looped cross-products, whose rows are padded to whole vectors."""
        size: int = padded(self.most_rows + 1 + self.layout.weighted)
        return size

    @cached_property
    def width(self) -> int:
        return self.head + sum(
            map(padded, range(self.layout.looped * (padded(self.layout.n_values) + 1)))
        )

    @cached_property
    def places(self) -> Array:
        """Where each of the layout's fields is."""
        sizes = np.arange(1, self.layout.looped * self.layout.n_values + 1)
        skipped = np.repeat(np.cumsum(padded(sizes - 1) - (sizes - 1)), sizes)
        products = self.head + np.arange(len(skipped)) + skipped
        return np.concatenate([np.arange(self.first_low), products]).astype(np.int64)


class Record:
    """One record in a kernel."""

    def __init__(self, shape: Shape, records: Buffer, code: Any) -> None:
        self.shape, self._layout, self.code = shape, shape.layout, code
        self.buffer = records.after(code * (shape.width * shape.precision))
        self.fields = Numbers(self.buffer, shape.precision, shape.width)

    def rows_left(self) -> Any:
        return rounded(self.fields[self.shape.most_rows]) - self._rows()

    def _rows(self) -> Any:
        return rounded(self.fields[self._layout.field(ROWS)])

    def is_full(self) -> Any:
        """Which a new record is too."""
        if self.shape.precision == Precision.FLOAT:  # whose bits compare as they do, and faster
            bits = self.buffer.view(np.int64)
            return bits[self._layout.field(ROWS)] >= bits[self.shape.most_rows]
        return self.rows_left() <= 0

    def most_weight(self) -> Any:
        return rounded(self.fields[self.shape.most_rows + 1])

    def refuses(self, weight: Number) -> Any:
        full = self.is_full()
        return full | (leading(weight) > self.most_weight()) if self._layout.weighted else full

    def shift(self, at: Any, lanes: int = 1) -> Number:
        high = self.fields.load(self._layout.first_mean + at, lanes)
        if self.shape.long:
            return DoubleDouble(high, self.fields.load(self.shape.first_low + at, lanes))
        return high

    def make_room(
        self, row: Value, weight: Number, factors: Callable[[], Iterable[Centred]], log: "Log"
    ) -> None:
        """Raise the limits for a row: as far as the shifts have proved good, or else by a flush."""
        layout, fields, weight = self._layout, self.fields, settled(weight, self.shape.precision)
        rows, before, heaviest = self._rows(), fields[layout.field(WEIGHT)], weight
        if layout.weighted:
            usual = before / where(rows > 0, rows, 1.0)
            heaviest = select(usual > weight, usual, weight) * _WEIGHT_SPREAD
        trust = Variable(1.0)
        """The least share of a factor's squares about its shift that is about its mean."""
        for _, sum_field, squares_field, _ in factors():
            if squares_field is not None:
                pull, squares = fields[sum_field], fields[squares_field]
                lost = rounded(pull / before * pull / squares)
                trust.value = least(1 - lost, trust.value)
        most = Variable(_rows_allowed(before * trust.value, heaviest))
        with when(~(most.value > 2 * rows)):
            most.value = _rows_allowed(self._flush(row, weight, factors(), log), heaviest)
        fields[self.shape.most_rows] = where(most.value > 1, most.value, 1.0)
        if layout.weighted:
            fields[self.shape.most_rows + 1] = heaviest

    def _flush(self, row: Value, weight: Number, factors: Iterable[Centred], log: "Log") -> Number:
        """Returns the weight behind the new shifts."""
        shape, layout, fields = self.shape, self._layout, self.fields
        before = fields[layout.field(WEIGHT)]
        with when(self._rows() > 0):
            log.append(self, row)
            for count in layout.counts:
                fields[layout.first_count + count] = 0.0
        outweighs = weight >= before
        for at, sum_field, _, value in factors:
            shift = select(outweighs, value, self.shift(at) + fields[sum_field] / before)
            if shape.long:
                fields[layout.first_mean + at], fields[shape.first_low + at] = parts_of(shift, 2)
            else:
                fields[layout.first_mean + at] = shift
        for part in range(shape.precision):
            for field in (each if layout.looped else range)(0, layout.first_count):
                self.buffer[part * shape.width + field] = 0.0
            for field in each(shape.head, shape.width, LANES):
                self.buffer[part * shape.width + field] = Value(0.0).spread(LANES)
        return select(outweighs, weight, before)


def _rows_allowed(support: Number, heaviest: Number) -> Any:
    most = (_ERROR_BUDGET * rounded(support / heaviest)).sqrt()
    return where(most > _MOST_ROWS, _MOST_ROWS, most)


@dataclass(slots=True)
class Log:
    """Flushed records in a kernel. `codes` holds their number, and then the code of each."""

    records: Buffer
    codes: Buffer

    def append(self, record: Record, row: Value) -> None:
        """If the log is full, the kernel returns the row that it has reached."""
        count, size = self.codes[0], record.shape.width * record.shape.precision
        with when(count + 1 == self.codes.size):
            finish(row)
        for at in each(0, size, LANES):
            self.records[count * size + at] = record.buffer.load(at, LANES)
        self.codes[0], self.codes[count + 1] = count + 1, record.code
