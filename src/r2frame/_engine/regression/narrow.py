"""Models with few terms and no text: written out, and taken a vector of rows at a time."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from r2frame._engine.data.arrays import aligned_zeros
from r2frame._engine.data.columns import Storage
from r2frame._engine.data.reading import difference, is_used, leading, least, pieces, vectors
from r2frame._engine.jit import LANES, Array, Buffer, Value, kernel, padded, transpose, where
from r2frame._engine.machine.precision import Number, multiply_add
from r2frame._engine.regression.outputs import Form, outputs
from r2frame._engine.regression.solution import OVERRUN, Solution

_AHEAD = 24


class Narrow(NamedTuple):
    """Where models of some `size` keep their numbers in a *plane*, a row of floats."""

    form: Form
    size: int

    def starts(self) -> dict[str, int]:
        form, size = self
        counts = {"centres": size, "slopes": size, "units": size * form.has_units}
        counts |= {"scale": 2 * form.whitens, "whitener": form.whitens * size * (size + 1) // 2}
        counts |= {"kept": size * form.has_collinear, "end": 0}
        return {name: sum(list(counts.values())[:at]) for at, name in enumerate(counts)}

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

    def bind(self, planes: Buffer, groups: Buffer) -> "_Planes":
        return _Planes(self, planes, groups)


class _Planes:
    """Narrow models in a kernel. `groups` has the plane for each code."""

    def __init__(self, narrow: Narrow, planes: Buffer, groups: Buffer) -> None:
        self._narrow, self._planes, self._groups = narrow, planes, groups
        self._width = padded(narrow.starts()["end"])

    def _plane(self, code: Any) -> Buffer:
        return self._planes.after(self._groups[code] * self._width)

    def prefetch(self, code: Value) -> None:
        for field in [*range(0, self._width, 8), *[self._width - 1] * (self._width % 8 > 0)]:
            self._plane(code).prefetch(field)

    def derive(self, values: Sequence[Number], codes: Sequence[Any]) -> tuple[list[Any], Any]:
        """The outputs of some rows, which have one code or one each, and whether they are used."""
        (form, size), planes = self._narrow, list(map(self._plane, codes))
        fields = [planes[0][at] for at in range(self._width)]
        if len(planes) > 1:
            blocks = (
                [own.load(at, LANES) for own in planes] for at in range(0, self._width, LANES)
            )
            fields = [field for block in blocks for field in transpose(block)]
        centres, slopes, units, scale, whitener, kept, _ = (
            fields[start:] for start in self._narrow.starts().values()
        )
        y, *z = (difference(values[at], centres[at], 1) for at in range(size))
        if form.has_units:
            y, *z = (own / unit for own, unit in zip([y, *z], units, strict=False))

        def dot(weights: Sequence[Value], others: Sequence[Value], total: Value) -> Any:
            for weight, other in zip(weights, others, strict=False):
                total = multiply_add(weight, other, total)
            return total

        whitened, sums = [], [1.0, 0.0, 0.0, 0.0]
        if form.whitens:
            rows = [whitener[k * (k + 1) // 2 :][: k + 1] for k in range(size)]
            whitened = [dot(row[1:], z, row[0]) for row in rows]
            if form.has_collinear:
                sums[3] = sum(where(kept[k] > 0, 0.0, u * u) for k, u in enumerate(whitened))
                whitened = [where(kept[k] > 0, u, 0.0) for k, u in enumerate(whitened)]
            sums[:3] = *scale[:2], dot(whitened[1:], whitened[1:], whitened[0] * whitened[0])
        w, unit = leading(values[-1]) if form.weighted else 1.0, units[0] if form.has_units else 1.0
        found, factor = outputs(
            form, y, dot(slopes[1:size], z, slopes[0]), centres[0], unit, sums, w
        )
        found += [factor * u for u in whitened] if form.has_scores else []
        return found, is_used(values, form.weighted)


@kernel
def project_narrow(
    narrow: Narrow,
    storages: Sequence[Storage],
    far: bool,
    planes: Buffer,
    groups: Buffer,
    table: Buffer,
    codes: Buffer | None,
    rows: Value,
    out: Buffer,
    start: Value,
    stop: Value,
) -> None:
    models = narrow.bind(planes, groups)
    for first, last, chunks in pieces(storages, table, start, stop):
        for row, lanes in vectors(first, last):
            own = [codes[row + lane] for lane in range(lanes)] if codes else [0]
            if codes and far:
                for lane in range(lanes):
                    models.prefetch(codes[least(row + _AHEAD, last - lanes) + lane])
            found, _ = models.derive([chunk.number(row, lanes) for chunk in chunks], own)
            for place, output in enumerate(found):
                out[place * rows + row] = output.spread(lanes)
