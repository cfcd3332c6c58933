"""The loop that adds rows to the co-moments of many columns, a vector of them at a time."""

from collections.abc import Iterator
from typing import Any

from r2frame._engine.data.reading import difference, is_used, settled
from r2frame._engine.jit import LANES, Buffer, Value, Variable, each, kernel, when
from r2frame._engine.machine.precision import DoubleDouble, Number, Numbers, promote
from r2frame._engine.sums.layout import ROWS, WEIGHT
from r2frame._engine.sums.records import Log, Record, Shape, padded


def _add_outer_product(triangle: Numbers, values: Numbers, size: int, weight: Number) -> None:
    """Add weight * values[i] * values[j] for j up to i, in rows padded to whole vectors."""
    first = Variable(0)
    for i in each(0, padded(size), LANES):  # four rows at a time are equally long
        factors = [weight * values[i + lane] for lane in range(LANES)]
        for j in each(0, i + 1, LANES):
            own = values.load(j, LANES)
            for lane, factor in enumerate(factors):
                row = triangle.after(first.value + lane * (i + LANES))
                row[j] = row.load(j, LANES) + factor * own
        first.value += LANES * (i + LANES)


class MatrixRow:
    """A row of what `copy_rows` wrote."""

    def __init__(self, matrix: Buffer, row: Value, width: Any, long: bool) -> None:
        self._own, self._width, self._long = matrix.after(row * width * (1 + long)), width, long

    def __getitem__(self, at: Any) -> Number:
        return (
            DoubleDouble(self._own[at], self._own[self._width + at])
            if self._long
            else self._own[at]
        )

    def is_complete(self, size: Any) -> Any:
        complete = Variable(True)
        for at in each(0, size):
            complete.value &= is_used([self._own[at]], False)
        return complete.value


@kernel
def add_cross_products(
    shape: Shape,
    long: bool,
    matrix: Buffer,
    start: Value,
    stop: Value,
    codes: Buffer | None,
    records: Buffer,
    log_records: Buffer,
    log_codes: Buffer,
) -> Value:
    """As `add_rows`, for a looped layout and rows that have been copied to a matrix."""
    layout, precision, size = shape.layout, shape.precision, shape.layout.n_values
    deviations, first_moment = Numbers.local(padded(size), precision), layout.first_moments[0]
    for spare in range(size, padded(size)):
        deviations[spare] = promote(0.0, precision)
    for row in each(start, stop):
        values = MatrixRow(matrix, row, size + layout.weighted, long)
        record = Record(shape, records, codes[row - start] if codes else 0)
        weight = values[size] if layout.weighted else Value(1.0)
        used = values.is_complete(size) & is_used([weight], True)
        with when(~used, likely=False):
            record.fields[layout.first_count] += 1.0

        def factors(values: MatrixRow = values) -> Iterator[tuple[Value, Value, Number]]:
            return ((at, first_moment + at, values[at]) for at in each(0, size))

        with when(used, likely=True):
            with when(record.refuses(weight), likely=False):
                record.flush(row, weight, factors(), Log(log_records, log_codes))
            weight = settled(weight, precision)
            record.fields[layout.field(ROWS)] += 1.0
            if layout.weighted:
                record.fields[layout.field(WEIGHT)] += weight
            for at, field, value in factors():
                deviations[at] = deviation = difference(value, record.shift(at), precision)
                record.fields[field] += weight * deviation
            _add_outer_product(record.fields.after(shape.head), deviations, size, weight)
    return stop
