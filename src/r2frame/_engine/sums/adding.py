"""The loop that adds rows to their groups' records, written out for one layout."""

import operator
from collections.abc import Sequence
from typing import Any, Protocol

from r2frame._engine.data.columns import Storage
from r2frame._engine.data.reading import Chunk, difference, is_used, leading, least, pieces, settled
from r2frame._engine.jit import (
    LANES,
    Buffer,
    Value,
    Variable,
    kernel,
    loop,
    transpose,
    vector,
    when,
)
from r2frame._engine.machine.precision import (
    Number,
    Numbers,
    apply,
    compose,
    parts_of,
    promote,
    select,
)
from r2frame._engine.sums.layout import Factor, Operation, Sum, total
from r2frame._engine.sums.records import Centred, Log, Record, Shape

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


class Rows:
    """One row, or a vector of rows: which are used, and what they add."""

    def __init__(self, shape: Shape, values: Sequence[Number], used: Value) -> None:
        self._layout, self._precision = shape.layout, shape.precision
        self._values, self.used = values, used
        self.weight = leading(self._values[-1]) if self._layout.weighted else Value(1.0)

    def counts(self) -> list[Value]:
        """What they add to each of the layout's counts."""
        has_target, complete = (is_used(own, False) for own in (self._values[:1], self._values))
        found = [~self.used, ~has_target, has_target & ~complete]
        return [flag.to_float() for flag in found[: len(self._layout.counts)]]

    def exact(self, factor: Factor) -> Number:
        """A factor that is not centred. A bare column of 64-bit integers is not yet rounded."""
        operation, operands = factor
        if operation == Operation.COLUMN:
            return self._values[operands[0]]
        if operation == Operation.SUBTRACT:
            return difference(self.exact(operands[0]), self.exact(operands[1]), self._precision)
        function = {Operation.ADD: operator.add, Operation.MULTIPLY: operator.mul}.get(
            operation, abs
        )
        return function(*(settled(self.exact(operand), self._precision) for operand in operands))

    def terms(self, shifts: Sequence[Number], masked: bool) -> list[Number]:
        """What they add to each sum. If `masked`, rows that are not used add zero."""
        layout = self._layout
        known: dict[Sum, Number] = {}

        def mask(number: Number) -> Number:
            return select(self.used, number, 0.0) if masked else number

        def value(factor: Factor) -> Number:
            if factor.operation != Operation.CENTRE:
                return settled(self.exact(factor), self._precision)
            shift = shifts[layout.centred.index(factor)]
            return difference(self.exact(factor.operands[0]), shift, self._precision)

        def product(each: Sum) -> Number:
            factors, power = each
            if each in known:
                return known[each]
            if len(factors) + power <= 1:
                weight = settled(self._values[-1] if power else Value(1.0), self._precision)
                found = mask(value(factors[0]) if factors else weight)
            elif power == 2 or len(factors) > 2:  # a weight in each half keeps both within range
                half = len(factors) // 2
                found = product(Sum(factors[:half], power // 2))
                found = found * product(Sum(factors[half:], power - power // 2))
            else:
                found = product(Sum(factors[:-1], power)) * product(Sum(factors[-1:], 0))
            known[each] = found
            return found

        return list(map(product, layout.sums))


def _in_lanes(number: Number) -> Number:
    return apply(lambda part: Value.of(part).spread(LANES), number)


def _transposed(numbers: Sequence[Number], precision: int) -> list[Number]:
    planes = [
        transpose(own) for own in zip(*(parts_of(n, precision) for n in numbers), strict=True)
    ]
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
            return Rows(self._shape, *self._deriver.derive(values, [own.code for own in records]))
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
        totals = Numbers.local(LANES * layout.first_mean, self._precision)
        for field in range(layout.first_mean):
            totals[LANES * field] = _in_lanes(promote(0.0, self._precision))
        with loop() as leave:
            row = self.row.value
            leave(row + LANES > last)
            if self._codes:
                leave(~(self._codes.load(row, LANES) == record.code).all(), likely=False)
            rows = self._rows(chunks, LANES, [record])
            if layout.weighted:
                leave(~(~(rows.weight > most)).all(), likely=False)
            for field, term in enumerate(rows.terms(shifts, True) + rows.counts()):
                totals[LANES * field] = totals.load(LANES * field, LANES) + term
            self.row.value = row + LANES
        for field in range(layout.first_mean):
            lanes = totals.load(LANES * field, LANES)
            a, b, c, d = (apply(operator.itemgetter(lane), lanes) for lane in range(LANES))
            record.fields[field] += (a + b) + (c + d)

    def add_scattered(self, chunks: Sequence[Chunk], last: Value, far: bool) -> None:
        """Rows of any groups: their terms are found as vectors, then turned to fit the records."""
        layout, shape, stop = self._layout, self._shape, least(last, self.row.value + _SCATTERED)
        with loop() as leave:
            row = self.row.value
            leave(row + LANES > stop)
            for lane in range(LANES if far else 0):
                ahead = self._record(least(row + _AHEAD, last - LANES) + lane)
                size = shape.width * shape.precision
                for field in [*range(0, size, 8), *[size - 1] * (size % 8 > 0 and size > 8)]:
                    ahead.buffer.prefetch(field)
                if self._deriver:
                    self._deriver.prefetch(ahead.code)
            records = [self._record(row + lane) for lane in range(LANES)]
            rows = self._rows(chunks, LANES, records)
            for record in records:
                leave(record.is_full(), likely=False)
            if layout.weighted:
                most = vector([record.most_weight() for record in records])
                leave(~(~(rows.weight > most)).all(), likely=False)
            shifts = [
                apply(lambda *lanes: vector(lanes), *own)
                for own in zip(*map(self._shifts, records), strict=True)
            ]
            terms = rows.terms(shifts, True)
            for first in range(0, len(terms), LANES):
                own = terms[first : first + LANES]
                if len(own) == LANES or (len(own) > 1 and self._precision == 1):
                    own += [Value(0.0)] * (LANES - len(own))
                    by_row = _transposed(own, self._precision)
                    for record, added in zip(records, by_row, strict=True):
                        record.fields[first] = record.fields.load(first, LANES) + added
                else:
                    self._add_lanes(records, first, own)
            with when(~rows.used.all(), likely=False):
                self._add_lanes(records, layout.first_count, rows.counts())
            self.row.value = row + LANES

    @staticmethod
    def _add_lanes(records: Sequence[Record], first: int, terms: Sequence[Number]) -> None:
        for lane, record in enumerate(records):
            for field, term in enumerate(terms, first):
                record.fields[field] += apply(operator.itemgetter(lane), term)

    def add_one(self, chunks: Sequence[Chunk]) -> None:
        layout, row = self._layout, self.row.value
        record = self._record(row)
        rows = self._rows(chunks, 1, [record])
        with when(rows.used, likely=True):
            with when(record.refuses(rows.weight), likely=False):
                factors = [
                    Centred(
                        at,
                        field,
                        layout.sums.get(layout.stored(total(own, own))),
                        rows.exact(*own.operands),
                    )
                    for at, (own, field) in enumerate(
                        zip(layout.centred, layout.first_moments, strict=True)
                    )
                ]
                record.make_room(row, rows.weight, lambda: factors, self._log)
            self._add_lanes([record], 0, rows.terms(self._shifts(record), False))
        with when(~rows.used, likely=False):
            self._add_lanes([record], layout.first_count, rows.counts())
        self.row.value = row + 1


@kernel
def add_rows(
    shape: Shape,
    storages: Sequence[Storage],
    vectorised: bool,
    far: bool,
    derivation: Any,
    numbers: Buffer | None,
    groups: Buffer | None,
    table: Buffer,
    codes: Buffer | None,
    first_coded: Value,
    start: Value,
    stop: Value,
    records: Buffer,
    log_records: Buffer,
    log_codes: Buffer,
) -> Value:
    """Add rows until the log is full. Returns the row reached.

    `far` records, beyond the cache, are fetched ahead of their use. Any `derivation` binds to
    some `numbers` by group, and to the group of each code, as a `Deriver`.
    """
    deriver, log = derivation and derivation.bind(numbers, groups), Log(log_records, log_codes)
    adder = _Adder(shape, records, codes and codes.after(-first_coded), log, deriver)
    for first, last, chunks in pieces(storages, table, start, stop):
        adder.row.value = first
        with loop() as leave:
            before = adder.row.value
            leave(before >= last)
            if vectorised:
                is_run = Value.of(adder.is_run(last))
                with when(is_run):
                    adder.add_run(chunks, last)
                if codes:
                    with when(~is_run):
                        adder.add_scattered(chunks, last, far)
            with when(adder.row.value < least(last, before + _SCATTERED)):
                adder.add_one(chunks)
    return stop
