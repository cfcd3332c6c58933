"""The loop that adds rows to their groups' records, written out for one layout."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from r2frame._engine.data.reading import Chunk, is_used, least, pieces
from r2frame._engine.jit import (
    LANES,
    Buffer,
    Value,
    Variable,
    each,
    kernel,
    loop,
    transpose,
    vector,
    when,
)
from r2frame._engine.keys.grouping import Morsel
from r2frame._engine.machine.precision import Number, Numbers, apply, compose, parts_of, promote
from r2frame._engine.sums.layout import Combine, total
from r2frame._engine.sums.records import Centred, Log, Record, Shape
from r2frame._engine.sums.terms import Rows

_RUN = 16
"""From this many rows of one group, they are summed in registers."""
_SCATTERED = 256
"""The rows between two looks for a run."""
_AHEAD = 32


class Deriver(Protocol):
    """Works out the values to sum from a row's columns and from numbers that its group has."""

    def derive(self, values: Sequence[Number], codes: Sequence[Any]) -> tuple[list[Any], Any]:
        """The values of rows that have one code, or one each, and whether the rows are used."""

    def prefetch(self, code: Value) -> None: ...


class Form(NamedTuple):
    """What the loop is written for."""

    shape: Shape
    vectorised: bool
    """Whether there are enough rows to pay for compiling the fast ways."""
    far: bool = False
    """Whether the records are beyond the cache, and so are fetched ahead of their use."""


def _in_lanes(number: Number) -> Number:
    return apply(lambda part: Value.of(part).spread(LANES), number)


def _lane(number: Number, lane: int) -> Number:
    return apply(operator.itemgetter(lane), number)


def _any(conditions: Value) -> Value:
    return ~(~conditions).all()


def _transposed(numbers: Sequence[Number], precision: int) -> list[Number]:
    by_part = zip(*(parts_of(number, precision) for number in numbers), strict=True)
    planes = list(map(transpose, by_part))
    return [compose(parts) for parts in zip(*planes, strict=True)]


class _Adder:
    """Three ways to add rows from `row` on. The two fast ones stop where they no longer apply."""

    def __init__(
        self, shape: Shape, records: Buffer, codes: Buffer | None, log: Log, deriver: Deriver | None
    ) -> None:
        self._shape, self._layout, self._precision = shape, shape.layout, shape.precision
        self._records, self._codes, self._log = records, codes, log
        self._deriver, self.row = deriver, Variable(0)

    def _rows(self, chunks: Sequence[Chunk], lanes: int, records: Sequence[Record]) -> Rows:
        values = [chunk.number(self.row.value, lanes) for chunk in chunks]
        if self._deriver:
            return Rows(
                self._shape, *self._deriver.derive(values, [record.code for record in records])
            )
        return Rows(self._shape, values, is_used(values, self._layout.weighted))

    def _record(self, row: Value) -> Record:
        return Record(self._shape, self._records, self._codes[row] if self._codes else 0)

    def _shifts(self, record: Record) -> list[Number]:
        return [record.shift(at) for at in range(len(self._layout.centred))]

    def is_run(self, last: Value) -> Any:
        if not self._codes:
            return True
        found, row = Variable(False), self.row.value
        with when(row + _RUN <= last):
            found.value = (self._codes.load(row, _RUN) == self._codes[row]).all()
        return found.value

    def add_run(self, chunks: Sequence[Chunk], last: Value) -> None:
        """Rows of one group, a vector at a time."""
        layout, record = self._layout, self._record(self.row.value)
        last = least(last, self.row.value + record.rows_left().to_int())
        shifts, most = self._shifts(record), record.most_weight() if layout.weighted else None
        totals = Numbers.local(LANES * len(layout.combines), self._precision)
        for field in range(len(layout.combines)):
            totals[LANES * field] = _in_lanes(promote(0.0, self._precision))
        with loop() as leave:
            row = self.row.value
            leave(row + LANES > last)
            if self._codes:
                leave(~(self._codes.load(row, LANES) == record.code).all(), likely=False)
            rows = self._rows(chunks, LANES, [record])
            if layout.weighted:
                leave(_any(rows.weight > most), likely=False)
            for field, term in enumerate(rows.terms(shifts, masked=True) + rows.counts()):
                so_far = totals.load(LANES * field, LANES)
                totals[LANES * field] = layout.combines[field].of(so_far, term)
            self.row.value = row + LANES
        for field, combine in enumerate(layout.combines):
            lanes = totals.load(LANES * field, LANES)
            a, b, c, d = (_lane(lanes, lane) for lane in range(LANES))
            run = combine.of(combine.of(a, b), combine.of(c, d))
            record.fields[field] = combine.of(record.fields[field], run)

    def _fetch_ahead(self, row: Value, last: Value) -> None:
        for lane in range(LANES):
            ahead = self._record(least(row + _AHEAD, last - LANES) + lane)
            ahead.buffer.prefetch_all(self._shape.size)
            if self._deriver:
                self._deriver.prefetch(ahead.code)

    def add_scattered(self, chunks: Sequence[Chunk], last: Value, far: bool) -> None:
        """Rows of any groups: their terms are found as vectors, then turned to fit the records."""
        layout, stop = self._layout, least(last, self.row.value + _SCATTERED)
        with loop() as leave:
            row = self.row.value
            leave(row + LANES > stop)
            if far:
                self._fetch_ahead(row, last)
            records = [self._record(row + lane) for lane in range(LANES)]
            rows = self._rows(chunks, LANES, records)
            for record in records:
                leave(record.is_full(), likely=False)
            if layout.weighted:
                most = vector([record.most_weight() for record in records])
                leave(_any(rows.weight > most), likely=False)
            by_factor = zip(*map(self._shifts, records), strict=True)
            shifts = [apply(lambda *lanes: vector(lanes), *shift) for shift in by_factor]
            terms = rows.terms(shifts, masked=True)
            for first in range(0, len(terms), LANES):
                self._add_block(records, first, terms[first : first + LANES])
            with when(~rows.used.all(), likely=False):
                self._add_lanes(records, layout.first_count, rows.counts())
            self.row.value = row + LANES

    def _add_block(self, records: Sequence[Record], first: int, terms: list[Number]) -> None:
        """Up to a vector of adjacent fields, as one vector for each record if that is faster."""
        are_added = set(self._layout.combines[first : first + len(terms)]) == {Combine.ADD}
        pays = len(terms) == LANES or (len(terms) > 1 and self._precision == 1)
        if not (are_added and pays):
            self._add_lanes(records, first, terms)
            return
        by_row = _transposed(terms + [Value(0.0)] * (LANES - len(terms)), self._precision)
        for record, added in zip(records, by_row, strict=True):
            record.fields[first] = record.fields.load(first, LANES) + added

    def _add_lanes(self, records: Sequence[Record], first: int, terms: Sequence[Number]) -> None:
        for lane, record in enumerate(records):
            for field, term in enumerate(terms, first):
                combine = self._layout.combines[field]
                record.fields[field] = combine.of(record.fields[field], _lane(term, lane))

    def _centred(self, rows: Rows) -> list[Centred]:
        layout, found = self._layout, []
        for at, factor in enumerate(layout.centred):
            squares_field = layout.sums.get(layout.stored(total(factor, factor)))
            value = rows.exact(*factor.operands)
            found.append(Centred(at, layout.first_moments[at], squares_field, value))
        return found

    def add_one(self, chunks: Sequence[Chunk]) -> None:
        row = self.row.value
        record = self._record(row)
        rows = self._rows(chunks, 1, [record])
        with when(rows.used, likely=True):
            with when(record.refuses(rows.weight), likely=False):
                factors = self._centred(rows)
                record.make_room(row, rows.weight, lambda: factors, self._log)
            self._add_lanes([record], 0, rows.terms(self._shifts(record), masked=False))
        with when(~rows.used, likely=False):
            self._add_lanes([record], self._layout.first_count, rows.counts())
        self.row.value = row + 1


@kernel
def add_rows(
    form: Form, morsel: Morsel, deriver: Deriver | None, records: Buffer, log: Log, start: Value
) -> Any:
    """Add a morsel's rows from `start`, until the log is full. Returns the row reached."""
    codes = morsel.codes and morsel.codes.after(-morsel.start)
    adder = _Adder(form.shape, records, codes, log, deriver)
    for first, last, chunks in pieces(morsel.columns, start, morsel.stop):
        adder.row.value = first
        with loop() as leave:
            before = adder.row.value
            leave(before >= last)
            if form.vectorised:
                is_run = Value.of(adder.is_run(last))
                with when(is_run):
                    adder.add_run(chunks, last)
                if codes:
                    with when(~is_run):
                        adder.add_scattered(chunks, last, form.far)
            # What stopped a fast way is among the next vector of rows.
            stopped = adder.row.value
            with when(stopped < before + _SCATTERED):
                for _ in each(stopped, least(last, stopped + LANES)):
                    adder.add_one(chunks)
    return morsel.stop
