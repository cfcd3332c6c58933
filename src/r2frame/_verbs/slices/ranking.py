"""Test every slice, and put first those that set large errors apart most sharply."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from r2frame._engine import Array, rounded, select
from r2frame._query.arguments import confidence_level, whole_number
from r2frame._query.binding import bind
from r2frame._query.source import Labels, Selection, Source
from r2frame._query.state import Margins, State
from r2frame._statistics.distributions import adjusted
from r2frame._statistics.ratios import Sample
from r2frame._statistics.scores import Scores
from r2frame._verbs.slices.reading import ERRORS, Reader, find_ranges
from r2frame._verbs.slices.rest import against_the_rest

VERDICTS = ("worse", "no clear difference", "infinite values")
_WORSE, _UNCLEAR, _INFINITE = range(3)


def _sharpness(own: Sample, rest: Sample) -> Array:
    """The likelihood ratio of two variances against one: negative if the slice's is the smaller."""
    weight = own.weight + rest.weight
    mse = (own.error + rest.error) / weight
    a, b = (rounded(s.weight / weight) * np.log(rounded(mse / s.mse)) for s in (own, rest))
    signed = np.where(own.mse > rest.mse, a + b, -(a + b))
    return np.where(np.isfinite(own.error), np.where(np.isnan(signed), 0, signed), np.inf)


@dataclass(slots=True)
class Slicing:
    reader: Reader
    confidence: float

    def _describe(self, places: tuple[int, ...], cells: State) -> dict[str, Array]:
        query = self.reader.query
        state, own, rest, ratio = against_the_rest(query.settle(cells), query.clustered)
        scores, ss_tot = Scores(query, state.sums), Scores(query, state.overall().sums).ss_tot
        kept, half = np.flatnonzero(~scores.too_few), ratio.p_value() / 2
        # A few other rows can easily have small errors, by missing the tail.
        tested = scores.n.sum() - scores.n >= query.min_n
        gain = own.weight * (own.mse - rest.mse) / select(ss_tot == 0, np.nan, ss_tot)
        columns = {
            "r2": scores.r2(1),
            "n": scores.n,
            "rmse": scores.rmse(1),
            "bias": scores.known(state.sums[ERRORS] / own.weight, own.error),
            "error_ratio": ratio.value,
            "r2_gain": scores.known(gain, gain),
            "p_value": np.where(tested, np.where(ratio.value > 1, half, 1 - half), np.nan),
            "sharpness": _sharpness(own, rest),
            "finite": np.isfinite(own.error + rest.error),
        }
        name = " & ".join(map(str, state.keys.names))
        return {
            "column": np.full(len(kept), name, object),
            "value": np.array(self.reader.texts(state.keys.take(kept), places), object),
        } | {name: values[kept] for name, values in columns.items()}

    def columns(self, margins: Margins) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            parts = list(map(self._describe, self.reader.sets, margins.states))
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        p = found["p_adjusted"] = adjusted(found["p_value"], "holm")
        verdict = np.where(p < 1 - self.confidence, _WORSE, _UNCLEAR)
        verdict[~found.pop("finite")] = _INFINITE
        # In single precision slices of the same rows tie, and so the simpler comes first.
        order = np.lexsort([-found.pop("sharpness").astype(np.float32), verdict != _WORSE])
        texts = {name: Labels(found.pop(name).tolist(), order) for name in ("column", "value")}
        numbers = {name: values[order] for name, values in found.items()}
        return texts | numbers | {"verdict": Labels(VERDICTS, verdict[order])}


def bind_slicing(
    source: Source, y: Any, *, depth: Any, bins: Any, confidence: Any, **arguments: Any
) -> tuple[Slicing, Selection]:
    level, bins = confidence_level(confidence), whole_number("bins", bins, 2)
    if whole_number("depth", depth, 1) > 2:
        raise ValueError(f"depth must be 1 or 2, not {depth}.")
    if source.group_keys() is not None:
        raise TypeError("slices has no groups. Call the frame's .r2, with the keys in over.")
    query, selection = bind(source, y, by=None, **arguments)
    if query.n_models > 1:
        raise ValueError("pred must be one column in slices. Call it once for each prediction.")
    reader = Reader(query, find_ranges(source, query, selection, bins), depth)
    return Slicing(reader, level), selection


def slices(source: Source, y: Any, **arguments: Any) -> Any:
    call, selection = bind_slicing(source, y, **arguments)
    reader = call.reader
    return selection.frame(reader.step, reader.merge, lambda own: list(call.columns(own).items()))
