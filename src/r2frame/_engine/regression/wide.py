"""Models with text or many terms: taken row by row, a vector of terms at a time."""

from typing import Any

import numpy as np

from r2frame._engine.data.matrices import is_complete, within
from r2frame._engine.data.reading import difference, leading, least
from r2frame._engine.jit import (
    LANES,
    Buffer,
    Bundle,
    Integer,
    Items,
    Value,
    Variable,
    each,
    kernel,
    padded,
    when,
    where,
)
from r2frame._engine.machine.precision import Numbers, multiply_add
from r2frame._engine.regression.outputs import Form, ModelOfRow, outputs
from r2frame._engine.regression.solution import OVERRUN, Solution
from r2frame._engine.sums.cross_products import MatrixRows

# A group's integers. The terms of its numeric predictors come last.
_SIZE, _FIRST_TERM, _MATRIX_START, _TERMS = range(4)


class Wide(Bundle):
    """The models as `project_wide` takes them: a row for each group, or arrays that can overrun."""

    integers: Items
    floats: Items
    """The centres, then the units, each padded to whole vectors; then the scale and rounding."""
    slopes: Items
    kept: Items
    whiteners: Items
    count: Integer
    n_numeric: Integer
    """Counting y."""
    entries: Integer
    """A row has y and the other numbers, then each text predictor's term. Any weight follows."""
    general: bool
    """If not, the models have no text, and their whiteners are triangular."""

    @classmethod
    def of(cls, solution: Solution, entries: int, general: bool) -> "Wide":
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
            count=len(solution.sizes),
            n_numeric=len(solution.centres),
            entries=entries,
            general=general,
        )


class _Row:
    """One row under its group's model, in a kernel."""

    def __init__(self, form: Form, models: Wide, group: Value, work: Buffer) -> None:
        self._form, self._models = form, models
        width, spare = padded(models.n_numeric), padded(models.entries)
        self._integers = models.integers.after(group * (_TERMS + models.n_numeric - 1))
        self.size, self._first_term = self._integers[_SIZE], self._integers[_FIRST_TERM]
        self._centres = models.floats.after(group * (2 * width + 2))
        self._units = self._centres.after(width)
        self._coordinates, self._terms = work, work.after(spare).view(np.int64)
        self.whitened = work.after(2 * spare)
        unit = self._units[0] if form.has_units else 1.0
        self.model = ModelOfRow(self._centres[0], unit, self._units[width], self._units[width + 1])

    def _place_text(self, values: Numbers) -> None:
        """Find each entry's term, and the coordinates of text. A reference level, term 0, has 0."""
        models, terms = self._models, self._terms
        terms[0] = 0
        for at in each(1, models.n_numeric):
            terms[at] = self._integers[_TERMS - 1 + at]
        for at in each(models.n_numeric, models.entries):
            terms[at] = leading(values[at]).to_int()
            self._coordinates[at] = (terms[at] > 0).to_float()

    def fitted(self, values: Numbers) -> Any:
        """It leaves the row's coordinates for `whiten`."""
        models, slopes = self._models, self._models.slopes.after(self._first_term)
        in_lanes = Variable(Value(0.0).spread(LANES))
        for at in each(0, models.n_numeric, LANES):
            distance = difference(values.load(at, LANES), self._centres.load(at, LANES), 1)
            distance = distance / self._units.load(at, LANES) if self._form.has_units else distance
            distance = where(within(at, 1), 1.0, distance)  # the constant replaces y
            self._coordinates[at] = distance
            if not models.general:
                terms = distance * slopes.load(at, LANES)
                in_lanes.value += where(within(at, self.size), terms, 0.0)
        total = Variable(in_lanes.value.total())
        if models.general:
            self._place_text(values)
            for at in each(0, models.entries):
                total.value += self._coordinates[at] * slopes[self._terms[at]]
        return total.value

    def whiten(self) -> None:
        models, size = self._models, self.size
        leverage, excess = (Variable(Value(0.0).spread(OVERRUN)) for _ in range(2))
        whitener = models.whiteners.after(self._integers[_MATRIX_START])
        for k in each(0, size, OVERRUN):
            block = Variable(Value(0.0).spread(OVERRUN))
            end = models.entries if models.general else least(models.entries, k + OVERRUN)
            for at in each(0, end):
                line = whitener.load(
                    (self._terms[at] if models.general else at) * size + k, OVERRUN
                )
                block.value = multiply_add(line, self._coordinates[at], block.value)
            u = where(within(k, size, OVERRUN), block.value, 0.0)
            if self._form.has_collinear:
                is_kept = models.kept.load(self._first_term + k, OVERRUN) != 0
                excess.value += where(is_kept, 0.0, u * u)
                u = where(is_kept, u, 0.0)
            self.whitened[k], leverage.value = u, leverage.value + u * u
        self.model.leverage, self.model.excess = leverage.value.total(), excess.value.total()


@kernel
def project_wide(
    form: Form,
    models: Wide,
    rows: MatrixRows,
    *,
    groups: Buffer,
    work: Buffer,
    out: Buffer,
    stride: Value,
) -> None:
    """Write outputs `stride` apart. Rows that have no model, or miss a value, are passed over."""
    for _, row, values in rows.matrix.rows(rows.order, 0, rows.count):
        group = groups[rows.codes[row] if rows.codes else 0]
        w = leading(values[models.entries]) if form.weighted else Value(1.0)
        with when((group < models.count) & (w > 0) & is_complete(values, models.entries)):
            projected = _Row(form, models, group, work)
            fitted, model = projected.fitted(values), projected.model
            if form.whitens:
                projected.whiten()
            y = difference(values[0], model.centre, 1) / model.unit
            found, factor = outputs(form, model, y, fitted, w)
            for place, output in enumerate(found):
                out[place * stride + row] = output
            for k in each(0, projected.size) if form.has_scores else ():
                out[(2 + k) * stride + row] = factor * projected.whitened[k]
