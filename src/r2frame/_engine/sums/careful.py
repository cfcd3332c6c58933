"""The careful pass: sum the rows of a few groups again, in wide numbers."""

import numpy as np

from r2frame._engine.data.reading import ColumnSet, block_rows, chunk_at, read_with_remainders
from r2frame._engine.keys.grouping import Part
from r2frame._engine.machine.jit import BLOCK, Array, helper, kernel
from r2frame._engine.machine.wide import WIDE, numbers
from r2frame._engine.sums.layout import (
    ADD,
    ANCHOR_FIELD,
    ERROR_SQUARES,
    LIMIT,
    SOURCE,
    SUBTRACT,
    TARGET,
    USED,
    WEIGHT,
    Y_SQUARES,
    Y_SUM,
    Layout,
)
from r2frame._engine.sums.merging import shift


@helper
def _compute(steps: Array, factors: Array) -> None:
    for step in range(len(steps)):
        a, b, operation = factors[steps[step, 1]], factors[steps[step, 2]], steps[step, 3]
        if operation == SUBTRACT:
            factors[steps[step, 0]] = a - b
        else:
            factors[steps[step, 0]] = a + b if operation == ADD else a * b


@kernel
def _accumulate(
    table: Array,
    row: int,
    stop: int,
    places: Array,
    weighted: bool,
    arithmetic: Array,
    centred: Array,
    products: Array,
    sums: Array,
    shifts: Array,
    result: Array,
    workspace: Array,
    block: Array,
) -> None:
    records, factors, distances = numbers(result), numbers(workspace)[0], numbers(workspace)[1]
    first, n_columns = row, block.shape[1]
    weight = n_columns - weighted
    factors[n_columns] = 1.0
    while row < stop:
        n = block_rows(table, row, stop)
        for column in range(n_columns):
            chunk = chunk_at(table, column, row)
            read_with_remainders(chunk, row, n, block[0, column], block[1, column])
        for i in range(n):
            place = places[row - first + i]
            if place < 0 or (weighted and not 0 < block[0, weight, i] < np.inf):
                continue
            used = True
            for column in range(n_columns):
                used &= not np.isnan(block[0, column, i])
                factors[column] = block[0, column, i]
                if block[1, column, i]:
                    factors[column] += block[1, column, i]
            if not used:
                continue

            record, w = records[place], factors[weight]
            _compute(arithmetic, factors)
            if w > record[LIMIT]:  # anchor at a row of at least half the greatest weight
                record[LIMIT] = w + w
                for c in range(len(centred)):
                    distances[c] = record[centred[c, ANCHOR_FIELD]] - factors[centred[c, SOURCE]]
                    record[centred[c, ANCHOR_FIELD]] = factors[centred[c, SOURCE]]
                shift(record, distances, shifts)
            for c in range(len(centred)):
                anchor = record[centred[c, ANCHOR_FIELD]]
                factors[centred[c, TARGET]] = factors[centred[c, SOURCE]] - anchor
            _compute(products, factors)
            deviation, error = factors[centred[0, TARGET]], factors[1] - factors[0]
            record[USED] += 1.0
            record[WEIGHT] += w
            record[Y_SUM] += w * deviation
            record[Y_SQUARES] += w * deviation * deviation
            record[ERROR_SQUARES] += w * error * error
            for s in range(len(sums)):
                record[sums[s, 0]] += factors[sums[s, 1]] * factors[sums[s, 2]]
        row += n


def accumulate_carefully(
    layout: Layout, values: ColumnSet, part: Part, places: Array, count: int
) -> Array:
    """Wide records, indexed [field, place]. Local code c goes to places[c], or nowhere if -1."""
    records = np.zeros((count, layout.width), WIDE)
    workspace = np.zeros((2, layout.n_factors), WIDE)
    block = np.empty((2, layout.n_columns, BLOCK))
    if (places >= 0).any():
        for start, stop, codes in part:
            targets = places.take(codes[: stop - start])
            arguments = (layout.weighted, *layout.program, records, workspace, block)
            _accumulate(values.table, start, stop, targets, *arguments)
    return records.T
