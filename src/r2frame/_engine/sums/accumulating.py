"""The fast pass: add rows to their groups' records in float64, a block at a time."""

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.data.columns import FLOAT
from r2frame._engine.data.reading import (
    LONG_KIND,
    ColumnSet,
    block_rows,
    chunk_at,
    read_floats,
    source_address,
)
from r2frame._engine.keys.grouping import Part
from r2frame._engine.machine.jit import (
    BLOCK,
    Array,
    kernel,
)
from r2frame._engine.machine.primitives import (
    address_of,
    view,
)
from r2frame._engine.sums.factors import add_rest, compute, rows_of
from r2frame._engine.sums.layout import (
    USED,
    WEIGHT,
    Layout,
)
from r2frame._engine.sums.runs import add_run_head, add_unscreened, count_changes, run_end
from r2frame._engine.sums.scattering import scatter_head
from r2frame._engine.sums.screening import all_ordinary, ceiling, drop_rows
from r2frame._engine.sums.spilling import Spills, extend, spill

_SHORTEST_RUN = 24
"""From this mean length, runs of one key are summed whole."""


@kernel
def _accumulate(
    table: Array,
    row: int,
    stop: int,
    all_codes: Array,
    one_group: bool,
    weighted: bool,
    count_causes: bool,
    arithmetic: Array,
    centred: Array,
    centring: Array,
    products: Array,
    sums: Array,
    error_fields: Array,
    records: Array,
    extreme_groups: Array,
    spills: Array,
    spill_codes: Array,
    n_spills: int,
    faults: Array,
    factors: Array,
    scratch: Array,
    work: Array,
) -> tuple[int, int]:
    """Add rows until `stop` or half-full spills. Returns the row reached and the spill count."""
    first, n_columns, half = row, len(faults) - 1, len(spills) // 2
    # `streams` are where four of the columns go on, to be fetched while a block is added.
    in_runs, streams, errors = True, work[3], view(address_of(work), BLOCK, np.float64)
    for turn in range(4):
        streams[turn] = address_of(scratch)
    weight = n_columns - weighted  # the last column, or the factor of ones after it
    for factor in range(len(factors)):
        factors[factor] = address_of(scratch[factor])
    for i in range(scratch.shape[1]):
        scratch[n_columns, i] = 1.0

    while row < stop and n_spills <= half:
        # Scattering many factors goes faster in blocks small enough to keep them all in cache.
        most_rows = min(half, BLOCK if in_runs or len(factors) <= 6 else BLOCK // 4)
        n, clean = block_rows(table, row, min(stop, row + most_rows)), True
        codes = all_codes[row - first : row - first + n]
        changes = 0 if one_group else count_changes(codes)
        unscreened = changes == 0 and len(error_fields) > 0
        for column in range(n_columns):
            chunk = chunk_at(table, column, row)
            factors[column] = read_floats(chunk, row, n, scratch[column])
            unscreened &= chunk[LONG_KIND] == FLOAT
            streams[column & 3] = source_address(chunk, row + n)
        if unscreened and add_unscreened(records[codes[0]], factors, n, error_fields, errors):
            row += n
            continue

        for column in range(n_columns):
            most = ceiling(chunk_at(table, column, row))
            clean = clean and all_ordinary(rows_of(factors, column, 0, n), most, column == weight)
        if not clean:
            groups = (codes, records, extreme_groups)
            codes = drop_rows(
                table, row, weighted, count_causes, *groups, factors, scratch, work, faults
            )
        row += n

        n = len(codes)
        if len(sums):
            compute(arithmetic, factors, 0, n)
        in_runs, start = changes * _SHORTEST_RUN < n - 8, 0
        head, rest = (records, codes, factors, weight, centred), (centring, products, sums)
        while start < n:
            if in_runs:  # a run starts its record afresh
                end, full = run_end(codes, start) if changes else n, start
            elif weighted:
                end = full = scatter_head(*head, start, streams, True)
            else:
                end = full = scatter_head(*head, start, streams, False)
            if len(sums) and end > start and not in_runs:
                add_rest(records, codes, factors, *rest, start, end, in_runs)
            crowded = full < n and records[codes[full], WEIGHT] > 0
            if crowded and (in_runs or not extend(records[codes[full]], centred, weighted)):
                spill(records[codes[full]], centred, weighted, spills[n_spills])
                spill_codes[n_spills] = codes[full]
                n_spills += 1
            if in_runs:
                add_run_head(records[codes[start]], factors, weight, weighted, centred, start, end)
                if len(sums):
                    add_rest(records, codes, factors, *rest, start, end, in_runs)
            start = end
    return row, n_spills


def accumulate(layout: Layout, values: ColumnSet, part: Part) -> tuple[Array, Array]:
    """A part's records, indexed [field, local code], and the counts of `drop_rows`."""
    rows, program = len(part.span), layout.program
    records, extreme_groups = np.zeros((1, layout.width)), np.zeros(1, np.bool_)
    spills = Spills(layout, rows)
    faults = np.zeros(layout.n_columns + 1, np.int64)
    factors, work = np.empty(layout.n_factors, np.int64), np.empty((4, BLOCK + 8), np.int64)
    scratch = np.empty((layout.n_factors, min(rows, BLOCK) + 8))  # padded against cache aliasing
    steps = (program.arithmetic, program.centred, layout.centring, program.products, program.sums)
    known = 0
    for start, stop, codes in part:
        if part.size > len(records):
            old = records
            records = memory.empty(part.capacity, layout.width)
            records[:known] = old[:known]
            extreme_groups.resize(len(records), refcheck=False)
        records[known : part.size] = 0
        row, known = start, part.size
        while row < stop:
            spills.make_room()
            row, spills.count = _accumulate(
                *(values.table, row, stop, codes[row - start :], part.table is None),
                *(layout.weighted, layout.count_causes),
                *(*steps, layout.error_fields),
                *(records, extreme_groups, spills.records, spills.codes, spills.count),
                *(faults, factors, scratch, work),
            )
    spills.add_to(records)
    fields = records[: part.size].T
    if not layout.weighted:
        fields[USED] = fields[WEIGHT]
    fields[WEIGHT, extreme_groups.nonzero()[0]] = np.nan  # which no merge undoes
    return fields, faults
