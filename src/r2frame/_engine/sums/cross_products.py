"""The loop that adds rows to the co-moments of many columns, a vector of them at a time."""

from collections.abc import Iterator
from typing import Any

from r2frame._engine.data.matrices import is_complete, matrix_rows, within
from r2frame._engine.data.reading import difference, is_used, settled
from r2frame._engine.jit import LANES, Buffer, Value, Variable, each, kernel, padded, when
from r2frame._engine.machine.precision import Numbers, multiply_add, select
from r2frame._engine.sums.layout import ROWS, WEIGHT
from r2frame._engine.sums.records import Centred, Log, Record, Shape

_TOGETHER = 4


class _Pending:
    """Some rows of one record. Adding them together, its triangle is read and written once."""

    def __init__(self, shape: Shape, records: Buffer) -> None:
        self._shape, self._records, self._width = shape, records, padded(shape.layout.n_values)
        self.count, self.code = Variable(0), Variable(0)
        self.weights = Numbers.local(_TOGETHER, shape.precision)
        self._deviations = Numbers.local(_TOGETHER * self._width, shape.precision)

    def deviations(self, row: Any) -> Numbers:
        return self._deviations.after(row * self._width)

    def add(self) -> None:
        """Add each one's weight * deviations[i] * deviations[j] for j up to i."""
        for row in each(self.count.value, _TOGETHER):
            self.weights[row] = 0.0
            for at in each(0, self._width):
                self.deviations(row)[at] = 0.0
        triangle = Record(self._shape, self._records, self.code.value).fields.after(
            self._shape.head
        )
        rows, first = list(map(self.deviations, range(_TOGETHER))), Variable(0)
        for i in each(0, self._width, 2):  # padded to whole vectors, two lines are equally long
            weighted = [
                [self.weights[at] * row[i + k] for at, row in enumerate(rows)] for k in (0, 1)
            ]
            for j in each(0, i + 1, LANES):
                others = [row.load(j, LANES) for row in rows]
                for k, factors in enumerate(weighted):
                    line = triangle.after(first.value + k * padded(i + 1))
                    total = line.load(j, LANES)
                    for other, factor in zip(others, factors, strict=True):
                        total = multiply_add(other, factor, total)
                    line[j] = total
            first.value += 2 * padded(i + 1)
        self.count.value = 0


def _square_of(at: Any) -> Any:
    """The place in a record's triangle of one value's square."""
    before = at & -LANES
    return (before * (before + LANES) >> 1) + (at - before) * (before + LANES) + at


@kernel
def add_cross_products(
    shape: Shape,
    long: bool,
    matrix: Buffer,
    order: Buffer | None,
    codes: Buffer | None,
    start: Value,
    stop: Value,
    records: Buffer,
    log_records: Buffer,
    log_codes: Buffer,
) -> Value:
    """As `add_rows`, for a looped layout and rows that have been copied to a matrix."""
    layout, precision, size = shape.layout, shape.precision, shape.layout.n_values
    pending, first_moment = _Pending(shape, records), layout.first_moments[0]
    for place, row, values in matrix_rows(matrix, size + layout.weighted, long, order, start, stop):
        record = Record(shape, records, codes[row] if codes else 0)
        weight, fields = values[size] if layout.weighted else Value(1.0), record.fields
        used = is_complete(values, size) & is_used([weight], True)

        def factors(values: Numbers = values) -> Iterator[Centred]:
            for at in each(0, size):
                yield Centred(at, first_moment + at, shape.head + _square_of(at), values[at])

        with when(~used, likely=False):
            fields[layout.first_count] += 1.0
        with when(used, likely=True):
            refuses, count = record.refuses(weight), pending.count.value
            with when(
                (count > 0) & ((count == _TOGETHER) | (pending.code.value != record.code) | refuses)
            ):
                pending.add()
            with when(refuses, likely=False):
                record.make_room(place, weight, factors, Log(log_records, log_codes))
            weight, deviations = settled(weight, precision), pending.deviations(pending.count.value)
            for at in each(0, size, LANES):
                own = difference(values.load(at, LANES), record.shift(at, LANES), precision)
                deviations[at] = own = select(within(at, size), own, 0.0)
                fields[first_moment + at] = fields.load(first_moment + at, LANES) + weight * own
            fields[layout.field(ROWS)] += 1.0
            if layout.weighted:
                fields[layout.field(WEIGHT)] += weight
            pending.weights[pending.count.value], pending.code.value = weight, record.code
            pending.count.value += 1
    with when(pending.count.value > 0):
        pending.add()
    return stop
