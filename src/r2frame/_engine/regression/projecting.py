"""The fitted models' values on rows: predictions, leverages, residuals and their scores."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from r2frame._engine.data.columns import Column, Columns
from r2frame._engine.data.matrices import copy_rows, rows_at_once
from r2frame._engine.jit import CACHED_BYTES, Array, padded
from r2frame._engine.keys.sorting import by_code
from r2frame._engine.machine.threads import MORSEL, Span, for_each_morsel, run, split
from r2frame._engine.regression.narrow import Narrow, project_narrow
from r2frame._engine.regression.outputs import Form, Output
from r2frame._engine.regression.solution import OVERRUN, Solution
from r2frame._engine.regression.wide import Wide, project_wide
from r2frame._engine.sums.layout import MOST_WRITTEN_OUT


class Projector:
    """`values` are y, the numeric predictors, each text predictor's term, and any weights."""

    def __init__(
        self,
        solution: Solution,
        values: Sequence[Column],
        weighted: bool,
        output: Output,
        triangular: bool = True,
    ) -> None:
        self.values, self._count = values, len(solution.sizes)
        self._n_numeric = len(solution.centres)
        self._entries, self._most = len(values) - weighted, int(solution.sizes.max(initial=1))
        collinear = not solution.kept[~np.isnan(solution.slopes)].all()
        self.form = Form(output, weighted, bool((solution.units != 1).any()), collinear)
        self.n_scores = self._most * self.form.has_scores
        self.narrow = None
        self._general = self._entries > self._n_numeric or not triangular
        if not self._general and self._entries <= MOST_WRITTEN_OUT:
            self.narrow = Narrow(self.form, self._n_numeric)
            self.planes = self.narrow.planes(solution)
        else:
            self._wide = Wide.of(solution)

    def project(self, codes: Array | None, groups: Array, start: int, stop: int) -> Array:
        """Some rows' outputs, indexed [output, row]. Code c has group groups[c], or none if that is
        past the last; a row without a model, or with a value missing, gives NaN."""
        columns, rows, entries = Columns(self.values), stop - start, self._entries
        out = np.empty((min(self.form.output.value, 2) + self.n_scores, rows))
        if self.narrow:  # only ever for all rows: its residuals are summed where they are found
            form = self.narrow, columns.storages, self.planes.nbytes > CACHED_BYTES
            inputs = self.planes, groups, columns.table, codes, rows, out
            for_each_morsel(partial(project_narrow, *form, *inputs), rows)
            return out
        models = self.form, columns.is_long, self._general, *self._wide, groups, self._count

        def project(span: Span) -> None:
            work = np.empty(2 * padded(entries) + self._most + OVERRUN)
            at_once = min(rows_at_once(entries, len(groups)), 2**29 // (entries * self._most))
            for a, b in span.morsels(MORSEL / at_once):
                out[:2, a:b], out[2:, a:b] = np.nan, 0
                some = None if codes is None else codes[start + a : start + b]
                inputs = copy_rows(columns, start + a, start + b), by_code(some), some, b - a
                project_wide(
                    *models, self._n_numeric, entries, *inputs, work, rows, out.ravel()[a:]
                )

        run(project, split(rows, entries * (1 + self._most / 16)))
        return out
