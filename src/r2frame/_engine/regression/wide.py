"""Models with text or many terms: taken row by row, a vector of terms at a time."""

from typing import NamedTuple

import numpy as np

from r2frame._engine.data.matrices import is_complete, matrix_rows, within
from r2frame._engine.data.reading import difference, leading, least
from r2frame._engine.jit import (
    LANES,
    Array,
    Buffer,
    Value,
    Variable,
    each,
    kernel,
    padded,
    when,
    where,
)
from r2frame._engine.machine.precision import multiply_add
from r2frame._engine.regression.outputs import Form, outputs
from r2frame._engine.regression.solution import OVERRUN, Solution

# A group's integers. The terms of its numeric predictors come last.
_SIZE, _FIRST_TERM, _MATRIX_START, _TERMS = range(4)


class Wide(NamedTuple):
    """The models as `project_wide` takes them: a row for each group, or arrays that can overrun."""

    integers: Array
    floats: Array
    """The centres, then the units, each padded to whole vectors; then the scale and rounding."""
    slopes: Array
    kept: Array
    whiteners: Array

    @classmethod
    def of(cls, solution: Solution) -> "Wide":
        starts = [solution.term_starts[:-1], solution.matrix_starts]
        spare = np.ones((-len(solution.centres) % LANES, len(solution.sizes)))
        return cls(
            np.vstack([solution.sizes, *starts, solution.places]).T.copy(),
            np.vstack(
                [solution.centres, spare, solution.units, spare, solution.scale, solution.rounding]
            ).T.copy(),
            np.pad(solution.slopes, (0, OVERRUN)),
            np.pad(solution.kept, (0, OVERRUN)),
            solution.whiteners,
        )


@kernel
def project_wide(
    form: Form,
    long: bool,
    general: bool,
    integers: Buffer,
    floats: Buffer,
    slopes: Buffer,
    kept: Buffer,
    whiteners: Buffer,
    groups: Buffer,
    n_groups: Value,
    n_numeric: Value,
    entries: Value,
    matrix: Buffer,
    order: Buffer | None,
    codes: Buffer | None,
    count: Value,
    work: Buffer,
    rows: Value,
    out: Buffer,
) -> None:
    """A row's `entries` are y and the other `n_numeric` numbers, then each text predictor's term.
    Any weight follows. Rows that have no model, or miss a value, are passed over.

    Unless they are `general`, the models have no text, and their whiteners are triangular.
    """
    width, spare = padded(n_numeric), padded(entries)
    z, terms, whitened = work, work.after(spare).view(np.int64), work.after(2 * spare)
    for _, row, values in matrix_rows(matrix, entries + form.weighted, long, order, 0, count):
        group = groups[codes[row] if codes else 0]
        w = leading(values[entries]) if form.weighted else Value(1.0)
        with when((group < n_groups) & (w > 0) & is_complete(values, entries)):
            own = integers.after(group * (_TERMS + n_numeric - 1))
            centres = floats.after(group * (2 * width + 2))
            size, first, units = own[_SIZE], own[_FIRST_TERM], centres.after(width)
            fitted = Variable(Value(0.0).spread(LANES))
            for at in each(0, n_numeric, LANES):
                distance = difference(values.load(at, LANES), centres.load(at, LANES), 1)
                distance = distance / units.load(at, LANES) if form.has_units else distance
                z[at] = distance = where(within(at, 1), 1.0, distance)  # the constant replaces y
                if not general:
                    fitted.value += where(
                        within(at, size), distance * slopes.load(first + at, LANES), 0.0
                    )
            total = Variable(fitted.value.total())
            if general:
                terms[0] = 0
                for at in each(1, n_numeric):
                    terms[at] = own[_TERMS - 1 + at]
                for at in each(n_numeric, entries):  # a reference level, term 0, adds nothing
                    terms[at] = leading(values[at]).to_int()
                    z[at] = (terms[at] > 0).to_float()
                for at in each(0, entries):
                    total.value += z[at] * slopes[first + terms[at]]

            leverage, excess = (Variable(Value(0.0).spread(OVERRUN)) for _ in range(2))
            whitener = whiteners.after(own[_MATRIX_START])
            for k in each(0, size, OVERRUN) if form.whitens else ():
                block = Variable(Value(0.0).spread(OVERRUN))
                for at in each(0, entries if general else least(entries, k + OVERRUN)):
                    line = whitener.load((terms[at] if general else at) * size + k, OVERRUN)
                    block.value = multiply_add(line, z[at], block.value)
                u = where(within(k, size, OVERRUN), block.value, 0.0)
                if form.has_collinear:
                    is_kept = kept.load(first + k, OVERRUN) != 0
                    excess.value += where(is_kept, 0.0, u * u)
                    u = where(is_kept, u, 0.0)
                whitened[k], leverage.value = u, leverage.value + u * u

            unit = units[0] if form.has_units else 1.0
            y = difference(values[0], centres[0], 1) / unit
            sums = [units[width], units[width + 1], leverage.value.total(), excess.value.total()]
            found, factor = outputs(form, y, total.value, centres[0], unit, sums, w)
            for place, output in enumerate(found):
                out[place * rows + row] = output
            for k in each(0, size) if form.has_scores else ():
                out[(2 + k) * rows + row] = factor * whitened[k]
