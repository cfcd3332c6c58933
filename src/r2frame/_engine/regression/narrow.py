"""Models with few terms and no text: written out, and taken a vector of rows at a time."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from r2frame._engine.data.memory import aligned_zeros
from r2frame._engine.data.reading import difference, is_used, leading, least, pieces, vectors
from r2frame._engine.jit import (
    LANES,
    Array,
    Buffer,
    Bundle,
    Items,
    Value,
    kernel,
    padded,
    transpose,
    where,
)
from r2frame._engine.keys.grouping import Morsel
from r2frame._engine.machine.precision import Number, multiply_add
from r2frame._engine.regression.outputs import Form, ModelOfRow, outputs
from r2frame._engine.regression.solution import OVERRUN, Solution

_AHEAD = 24


class Narrow(NamedTuple):
    """Where models of some `size` keep their numbers in a *plane*, a row of floats."""

    form: Form
    size: int

    def starts(self) -> dict[str, int]:
        form, size = self
        counts = {
            "centres": size,
            "slopes": size,
            "units": size if form.has_units else 0,
            "scale": 2 if form.whitens else 0,
            "whitener": size * (size + 1) // 2 if form.whitens else 0,
            "kept": size if form.has_collinear else 0,
        }
        return dict(zip([*counts, "end"], accumulate(counts.values(), initial=0), strict=True))

    def planes(self, solution: Solution) -> Array:
        """Each group's plane, then one of NaN for rows without a model."""
        size, count, starts = self.size, len(solution.sizes), self.starts()
        rows, columns = np.tril_indices(size)
        whiteners = solution.whiteners[:-OVERRUN].reshape(count, size, size)
        fields: list[Callable[[], Array]] = [
            lambda: solution.centres.T,
            lambda: solution.slopes.reshape(count, size),
            lambda: solution.units.T,
            lambda: np.column_stack([solution.scale, solution.rounding]),
            lambda: whiteners[:, columns, rows],
            lambda: solution.kept.reshape(count, size),
        ]
        planes = aligned_zeros(count + 1, padded(starts["end"]))
        for field, (start, stop) in zip(fields, pairwise(starts.values()), strict=True):
            if stop > start:
                planes[:-1, start:stop] = field()
        planes[-1] = np.nan
        return planes


class Planes(Bundle):
    """Narrow models, as a kernel takes them."""

    narrow: Narrow
    floats: Items
    groups: Items
    """The plane of each code."""

    @property
    def _width(self) -> Any:
        return padded(self.narrow.starts()["end"])

    def _plane(self, code: Any) -> Any:
        return self.floats.after(self.groups[code] * self._width)

    def prefetch(self, code: Value) -> None:
        self._plane(code).prefetch_all(self._width)

    def derive(self, values: Sequence[Number], codes: Sequence[Any]) -> tuple[list[Any], Any]:
        """The outputs of some rows, which have one code or one each, and whether they are used."""
        (form, size), planes = self.narrow, list(map(self._plane, codes))
        fields = [planes[0][at] for at in range(self._width)]
        if len(planes) > 1:
            blocks = (
                [plane.load(at, LANES) for plane in planes] for at in range(0, self._width, LANES)
            )
            fields = [field for block in blocks for field in transpose(block)]
        centres, slopes, units, scale, whitener, kept, _ = (
            fields[start:] for start in self.narrow.starts().values()
        )
        y, *z = (difference(values[at], centres[at], 1) for at in range(size))
        if form.has_units:
            y, *z = (value / unit for value, unit in zip([y, *z], units, strict=False))

        def dot(weights: Sequence[Value], others: Sequence[Value], total: Value) -> Any:
            for weight, other in zip(weights, others, strict=False):
                total = multiply_add(weight, other, total)
            return total

        whitened, model = [], ModelOfRow(centres[0], units[0] if form.has_units else 1.0)
        if form.whitens:
            rows = [whitener[k * (k + 1) // 2 :][: k + 1] for k in range(size)]
            whitened = [dot(row[1:], z, row[0]) for row in rows]
            if form.has_collinear:
                model.excess = sum(where(kept[k] > 0, 0.0, u * u) for k, u in enumerate(whitened))
                whitened = [where(kept[k] > 0, u, 0.0) for k, u in enumerate(whitened)]
            model.scale, model.rounding = scale[:2]
            model.leverage = dot(whitened[1:], whitened[1:], whitened[0] * whitened[0])
        w, fitted = leading(values[-1]) if form.weighted else 1.0, dot(slopes[1:size], z, slopes[0])
        found, factor = outputs(form, model, y, fitted, w)
        if form.has_scores:
            found += [factor * u for u in whitened]
        return found, is_used(values, form.weighted)


@kernel
def project_narrow(
    models: Planes, far: bool, rows: Morsel, out: Buffer, start: Value, stop: Value
) -> None:
    """Of some of the rows, which start at 0. `far` models are fetched ahead of their use."""
    for first, last, chunks in pieces(rows.columns, start, stop):
        for row, lanes in vectors(first, last):
            codes = [rows.codes[row + lane] for lane in range(lanes)] if rows.codes else [0]
            if rows.codes and far:
                for lane in range(lanes):
                    models.prefetch(rows.codes[least(row + _AHEAD, last - lanes) + lane])
            found, _ = models.derive([chunk.number(row, lanes) for chunk in chunks], codes)
            for place, output in enumerate(found):
                out[place * rows.stop + row] = output.spread(lanes)
