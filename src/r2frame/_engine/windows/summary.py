"""The sums of a stretch of rows, to which rows are added one by one."""

from collections.abc import Sequence

from r2frame._engine.data.reading import Chunk, difference, is_used, settled
from r2frame._engine.jit import Value, when
from r2frame._engine.machine.precision import Number, Numbers, parts_of, rounded, two_sum

# A summary's fields. A stack keeps the first six; the rest are digits that their sums lost.
ROWS, WEIGHT, MEAN, MEAN_LOW, SS_TOT, SS_RES, STACKED = range(7)
_LOST = {WEIGHT: 6, SS_TOT: 7, SS_RES: 8}
_FIELDS = 9


class Summary:
    """Welford's running mean and squares, of the rows of y, pred, any baseline and any weights."""

    def __init__(self, chunks: Sequence[Chunk], weighted: bool, precision: int) -> None:
        self._chunks, self._weighted, self._precision = chunks, weighted, precision
        self.fields = Numbers.local(_FIELDS, precision)

    def clear(self) -> None:
        for field in range(_FIELDS):
            self.fields[field] = 0.0

    def _add(self, field: int, addend: Number) -> None:
        """Kahan's summation."""
        before, addend = self.fields[field], addend + self.fields[_LOST[field]]
        self.fields[field] = total = before + addend
        self.fields[_LOST[field]] = addend - (total - before)

    def push(self, row: Value) -> None:
        fields, precision = self.fields, self._precision
        y, pred, *others = values = [chunk.number(row) for chunk in self._chunks]
        with when(is_used(values, self._weighted), likely=True):
            w, before = settled(others.pop(), precision) if self._weighted else 1.0, fields[WEIGHT]
            fields[ROWS] += 1.0
            if self._weighted:
                self._add(WEIGHT, w)
            else:
                fields[WEIGHT] = fields[ROWS]
            error = difference(pred, y, precision)
            self._add(SS_RES, w * error * error)
            if others:
                deviation = difference(others[0], y, precision)
                self._add(SS_TOT, w * deviation * deviation)
                return
            high, low = (y, 0.0) if precision > 1 else parts_of(y, 2)
            deviation = difference(y, fields[MEAN], precision) - fields[MEAN_LOW]
            inverse = 1.0 / fields[WEIGHT]
            self._add(SS_TOT, before * (w * inverse) * deviation * deviation)
            fields[MEAN_LOW] += w * inverse * deviation
            # Stepping from the heavier side, an outlier leaves no error.
            with when(w > before, likely=False):
                fields[MEAN], fields[MEAN_LOW] = high, low - before * inverse * deviation
            # Keeping the low part small makes each row wait, and equal weights seldom need it.
            with when(self._weighted or rounded(fields[ROWS]).to_int() & 31 == 0):
                fields[MEAN], fields[MEAN_LOW] = two_sum(fields[MEAN], fields[MEAN_LOW])


def joined(older: Numbers, newer: Numbers, has_baseline: bool) -> Numbers:
    """The rows, SStot and SSres of two summaries together."""
    sums, added = Numbers.local(STACKED, newer.precision), (ROWS, SS_TOT, SS_RES)
    for field in added:
        sums[field] = newer[field]
    with when(older[ROWS] > 0.0):
        for field in added:
            sums[field] += older[field]
        if not has_baseline:
            with when(newer[ROWS] > 0.0):
                gap = (older[MEAN] - newer[MEAN]) + (older[MEAN_LOW] - newer[MEAN_LOW])
                share = newer[WEIGHT] / (older[WEIGHT] + newer[WEIGHT])
                sums[SS_TOT] += older[WEIGHT] * share * gap * gap
    return sums
