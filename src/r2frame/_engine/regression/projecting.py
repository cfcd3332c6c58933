"""The fitted models' values on rows: predictions, leverages, residuals and their scores.

A *narrow* model, with few terms and no text, is written out and taken a vector of rows at a time.
Any other is taken row by row, a vector of terms at a time.
"""

import math
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from r2frame._engine.data.arrays import aligned_zeros, copy_rows
from r2frame._engine.data.columns import Column, Columns, Storage
from r2frame._engine.data.reading import difference, is_used, leading, least, pieces
from r2frame._engine.jit import (
    LANES,
    Array,
    Buffer,
    Value,
    Variable,
    each,
    kernel,
    loop,
    transpose,
    when,
    where,
)
from r2frame._engine.machine.precision import Number
from r2frame._engine.machine.threads import for_each_morsel
from r2frame._engine.regression.solution import OVERRUN, Solution
from r2frame._engine.sums.cross_products import MatrixRow
from r2frame._engine.sums.layout import MOST_WRITTEN_OUT
from r2frame._engine.sums.records import padded

_OWN_FIT = 1e-10
"""A row with leverage this near 1, give or take rounding, alone decides a term."""
_AHEAD = 24


class Output(Enum):
    """What a row gives. Residuals are times `Solution.scale` and the root of the weight."""

    PREDICTION = 1
    LEVERAGE = 2
    """The prediction, and the leverage per unit of weight."""
    RESIDUALS = 3
    """The residual, and that of a fit without the row: infinite if there is no such fit."""
    SCORES = 4
    """Those, then the whitened coordinates times the weight and the residual."""
    LEFT_OUT_SCORES = 5
    """Likewise, with the second residual, or with 0 if that is infinite."""


class Form(NamedTuple):
    """What a kernel is compiled for."""

    output: Output
    weighted: bool
    has_units: bool
    has_collinear: bool
    size: int
    """The terms of a narrow model, or else 0."""

    def bind(self, planes: Buffer, groups: Buffer) -> "_Planes":
        return _Planes(self, planes, groups)

    def field(self, name: str) -> int:
        """Where a narrow model's numbers of some kind start in its *plane*, a row of floats."""
        size, whitened = self.size, self.output != Output.PREDICTION or self.has_collinear
        counts = {"centres": size, "slopes": size, "units": size * self.has_units}
        counts |= {"scale": 2 * whitened, "whitener": whitened * size * (size + 1) // 2}
        counts |= {"kept": size * self.has_collinear, "end": 0}
        return sum(list(counts.values())[: list(counts).index(name)])


def _outputs(
    form: Form, y: Value, fitted: Value, centre: Value, unit: Any, sums: Sequence[Any], w: Any
) -> tuple[list[Any], Any]:
    """A row's first outputs, and what its whitened coordinates are multiplied by for its scores.

    `sums` are the scale, the rounding, and the squares of its whitened coordinates: kept, and not.
    """
    scale, rounding, leverage, excess = sums
    if form.output in (Output.PREDICTION, Output.LEVERAGE):
        known = (fitted - fitted == 0) & (excess <= 1)
        return [where(known, centre + unit * fitted, math.nan), leverage][: form.output.value], None
    root, free = w.sqrt() if form.weighted else 1.0, 1 - w * leverage
    residual = (y - fitted) * scale * root
    others_suffice = free > _OWN_FIT + rounding
    left_out = where(others_suffice, residual / free, abs(residual) + math.inf)
    # An infinite one would make some scores NaN, and the row would pass for missing.
    scored = residual if form.output == Output.SCORES else where(others_suffice, left_out, 0.0)
    return [residual, left_out], root * scored


class _Planes:
    """Narrow models in a kernel. `groups` has the plane for each code."""

    def __init__(self, form: Form, planes: Buffer, groups: Buffer) -> None:
        self._form, self._planes, self._groups = form, planes, groups
        self._width = padded(form.field("end"))

    def _plane(self, code: Any) -> Buffer:
        return self._planes.after(self._groups[code] * self._width)

    def prefetch(self, code: Value) -> None:
        for field in [*range(0, self._width, 8), self._width - 1]:
            self._plane(code).prefetch(field)

    def derive(self, values: Sequence[Number], codes: Sequence[Any]) -> tuple[list[Any], Any]:
        """The outputs of some rows, which have one code or one each, and whether they are used."""
        form, planes, size = self._form, list(map(self._plane, codes)), self._form.size
        fields = [planes[0][at] for at in range(self._width)]
        if len(planes) > 1:
            blocks = (
                [own.load(at, LANES) for own in planes] for at in range(0, self._width, LANES)
            )
            fields = [field for block in blocks for field in transpose(block)]
        centres, slopes, units, scale, whitener, kept = (
            fields[form.field(name) :]
            for name in ("centres", "slopes", "units", "scale", "whitener", "kept")
        )
        y, *z = (difference(values[at], centres[at], 1) for at in range(size))
        if form.has_units:
            y, *z = (own / unit for own, unit in zip([y, *z], units, strict=False))

        def dot(weights: Sequence[Value], terms: int) -> Any:
            return sum((a * b for a, b in zip(weights[1:terms], z, strict=False)), weights[0])

        whitened, sums = [], [1.0, 0.0, 0.0, 0.0]
        if form.field("whitener") > form.field("scale"):
            whitened = [dot(whitener[k * (k + 1) // 2 :], k + 1) for k in range(size)]
            if form.has_collinear:
                sums[3] = sum(where(kept[k] > 0, 0.0, u * u) for k, u in enumerate(whitened))
                whitened = [where(kept[k] > 0, u, 0.0) for k, u in enumerate(whitened)]
            sums[:3] = *scale[:2], sum((u * u for u in whitened[1:]), whitened[0] * whitened[0])
        w, unit = leading(values[-1]) if form.weighted else 1.0, units[0] if form.has_units else 1.0
        found, factor = _outputs(form, y, dot(slopes, size), centres[0], unit, sums, w)
        found += [factor * u for u in whitened] if form.output.value >= Output.SCORES.value else []
        return found, is_used(values, form.weighted)


def _planes(form: Form, solution: Solution) -> Array:
    """Each group's plane, then one of NaN for rows without a model."""
    size, count = form.size, len(solution.sizes)
    rows, columns = np.tril_indices(size)
    whiteners = solution.whiteners[:-OVERRUN].reshape(count, size, size)
    fields: dict[str, Callable[[], Array]] = {
        "centres": lambda: solution.centres.T,
        "slopes": lambda: solution.slopes.reshape(count, size),
        "units": lambda: solution.units.T,
        "scale": lambda: np.column_stack([solution.scale, solution.rounding]),
        "whitener": lambda: whiteners[:, columns, rows],
        "kept": lambda: solution.kept.reshape(count, size),
    }
    planes, names = aligned_zeros(count + 1, padded(form.field("end"))), [*fields, "end"]
    for name, after in zip(fields, names[1:], strict=True):
        if form.field(after) > form.field(name):
            planes[:-1, form.field(name) : form.field(after)] = fields[name]()
    planes[-1] = np.nan
    return planes


@kernel
def _project_narrow(
    form: Form,
    storages: Sequence[Storage],
    planes: Buffer,
    groups: Buffer,
    table: Buffer,
    codes: Buffer | None,
    start: Value,
    stop: Value,
    first_row: Value,
    rows: Value,
    out: Buffer,
) -> None:
    models, row = form.bind(planes, groups), Variable(0)
    for first, last, chunks in pieces(storages, table, start, stop):
        row.value = first
        for lanes in (LANES, 1):
            with loop() as leave:
                leave(row.value + lanes > last)
                at = row.value
                for lane in range(lanes if codes else 0):
                    models.prefetch(codes[least(at + _AHEAD, last - lanes) + lane])  # type: ignore[index]
                values = [chunk.number(at, lanes) for chunk in chunks]
                own = [codes[at + lane] for lane in range(lanes)] if codes else [0]
                for place, output in enumerate(models.derive(values, own)[0]):
                    out[place * rows + at - first_row] = output.spread(lanes)
                row.value += lanes


@kernel
def _project_wide(
    form: Form,
    long: bool,
    matrix: Buffer,
    n_numeric: Value,
    n_text: Value,
    codes: Buffer | None,
    groups: Buffer,
    sizes: Buffer,
    term_starts: Buffer,
    matrix_starts: Buffer,
    places: Buffer,
    centres: Buffer,
    units: Buffer,
    scales: Buffer,
    roundings: Buffer,
    slopes: Buffer,
    kept: Buffer,
    whiteners: Buffer,
    count: Value,
    work: Buffer,
    first_row: Value,
    rows: Value,
    out: Buffer,
) -> None:
    """The matrix has y, the numeric predictors, each text predictor's term, and any weights."""
    entries, n_groups = 1 + n_numeric + n_text, sizes.size
    z, terms, whitened = work, work.after(entries).view(np.int64), work.after(2 * entries)
    z[0], terms[0] = 1.0, 0
    for row in each(0, count):
        values, group = (
            MatrixRow(matrix, row, entries + form.weighted, long),
            groups[codes[row] if codes else 0],
        )
        w = leading(values[entries]) if form.weighted else Value(1.0)
        with when((group < n_groups) & (w > 0) & values.is_complete(entries)):

            def coordinate(at: Any, values: MatrixRow = values, group: Value = group) -> Any:
                own = difference(values[at], centres[at * n_groups + group], 1)
                return own / units[at * n_groups + group] if form.has_units else own

            for at in each(1, 1 + n_numeric):
                z[at], terms[at] = coordinate(at), places[(at - 1) * n_groups + group]
            for at in each(
                1 + n_numeric, entries
            ):  # a reference level has term 0, and adds nothing
                terms[at] = leading(values[at]).to_int()
                z[at] = (terms[at] > 0).to_float()
            size, first, fitted = sizes[group], term_starts[group], Variable(0.0)
            for at in each(0, entries):
                fitted.value += z[at] * slopes[first + terms[at]]
            squares = [Variable(Value(0.0).spread(OVERRUN)) for _ in range(2)]
            if form.output != Output.PREDICTION or form.has_collinear:
                lanes, whitener = (
                    Buffer.constant(bytes(range(OVERRUN))),
                    whiteners.after(matrix_starts[group]),
                )
                for k in each(0, size, OVERRUN):
                    u = Variable(Value(0.0).spread(OVERRUN))
                    for at in each(0, entries):
                        u.value += z[at] * whitener.load(terms[at] * size + k, OVERRUN)
                    own = where(lanes.load(0, OVERRUN) < size - k, u.value, 0.0)
                    if form.has_collinear:
                        is_kept = kept.load(first + k, OVERRUN) != 0
                        squares[1].value += where(is_kept, 0.0, own * own)
                        own = where(is_kept, own, 0.0)
                    whitened[k] = own
                    squares[0].value += own * own
            sums = [scales[group], roundings[group], *(own.value.total() for own in squares)]
            unit = units[group] if form.has_units else 1.0
            found, factor = _outputs(
                form, coordinate(0), fitted.value, centres[group], unit, sums, w
            )
            for place, output in enumerate(found):
                out[place * rows + first_row + row] = output
            if form.output.value >= Output.SCORES.value:
                for k in each(0, size):
                    out[(2 + k) * rows + first_row + row] = factor * whitened[k]


class Projector:
    """`values` are y, the numeric predictors, each text predictor's term, and any weights."""

    def __init__(
        self,
        solution: Solution,
        values: Sequence[Column],
        weighted: bool,
        output: Output,
        narrow: bool = True,
    ) -> None:
        self._solution, self.values, size = solution, values, len(solution.centres)
        self._n_text = len(values) - weighted - size
        narrow &= not self._n_text and size <= MOST_WRITTEN_OUT
        collinear = not solution.kept[~np.isnan(solution.slopes)].all()
        self.form = Form(
            output, weighted, bool((solution.units != 1).any()), collinear, size * narrow
        )
        self.planes = _planes(self.form, solution) if narrow else None
        self.n_scores = int(solution.sizes.max(initial=1)) * (output.value >= Output.SCORES.value)

    def project(self, codes: Array | None, groups: Array, start: int, stop: int) -> Array:
        """Some rows' outputs, indexed [output, row]. Code c has group groups[c], or none if that is
        past the last; a row without a model, or with a value missing, gives NaN."""
        form, solution, columns, rows = (
            self.form,
            self._solution,
            Columns(self.values),
            stop - start,
        )
        out = np.empty((min(form.output.value, 2) + self.n_scores, rows))
        if self.planes is not None:
            inputs = form, columns.storages, self.planes, groups, columns.table, codes
            for_each_morsel(
                lambda a, b: _project_narrow(*inputs, start + a, start + b, start, rows, out), rows
            )
            return out
        long, kept = (
            any(own.is_long for own in columns.storages),
            np.append(solution.kept, [False] * OVERRUN),
        )
        model = (
            groups,
            solution.sizes,
            solution.term_starts,
            solution.matrix_starts,
            solution.places,
        )
        numbers = (
            solution.centres,
            solution.units,
            solution.scale,
            solution.rounding,
            solution.slopes,
            kept,
            solution.whiteners,
        )
        width, most = len(self.values), int(solution.sizes.max(initial=1))

        def project(a: int, b: int) -> None:
            matrix, work = np.zeros((b - a, 1 + long, width)), np.empty(2 * width + most + OVERRUN)
            copy_rows(columns, start + a, start + b, matrix)
            out[:2, a:b], out[2:, a:b] = np.nan, 0
            inputs = form, long, matrix, len(solution.places), self._n_text
            own = None if codes is None else codes[start + a :]
            _project_wide(*inputs, own, *model, *numbers, b - a, work, a, rows, out)

        for_each_morsel(project, rows, width * (16 + most / 8))
        return out
