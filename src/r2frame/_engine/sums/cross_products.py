"""The loop that adds rows to the co-moments of many columns, a vector of them at a time."""

from collections.abc import Iterator
from typing import Any

from r2frame._engine.data.matrices import is_complete, matrix_rows, within
from r2frame._engine.data.reading import difference, is_used, settled
from r2frame._engine.jit import LANES, Buffer, Value, Variable, each, kernel, padded, when
from r2frame._engine.machine.precision import Number, Numbers, multiply_add, select
from r2frame._engine.sums.layout import ROWS, WEIGHT
from r2frame._engine.sums.records import Centred, Log, Record, Shape


def _add_outer_product(triangle: Numbers, values: Numbers, size: int, weight: Number) -> None:
    """Add weight * values[i] * values[j] for j up to i, in rows padded to whole vectors."""
    first = Variable(0)
    for i in each(0, padded(size), LANES):  # four rows at a time are equally long
        factors = [weight * values[i + lane] for lane in range(LANES)]
        for j in each(0, i + 1, LANES):
            own = values.load(j, LANES)
            for lane, factor in enumerate(factors):
                row = triangle.after(first.value + lane * (i + LANES))
                row[j] = multiply_add(own, factor, row.load(j, LANES))
        first.value += LANES * (i + LANES)


def _square_of(at: Any) -> Any:
    """The place in such a triangle of one value's square."""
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
    deviations, first_moment = Numbers.local(padded(size), precision), layout.first_moments[0]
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
            with when(record.refuses(weight), likely=False):
                record.make_room(place, weight, factors, Log(log_records, log_codes))
            weight = settled(weight, precision)
            for at in each(0, size, LANES):
                own = difference(values.load(at, LANES), record.shift(at, LANES), precision)
                deviations[at] = own = select(within(at, size), own, 0.0)
                fields[first_moment + at] = fields.load(first_moment + at, LANES) + weight * own
            fields[layout.field(ROWS)] += 1.0
            if layout.weighted:
                fields[layout.field(WEIGHT)] += weight
            _add_outer_product(fields.after(shape.head), deviations, size, weight)
    return stop
