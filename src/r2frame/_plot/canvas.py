"""Figures, and text that is safe to put on them."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure

from r2frame._engine import Array
from r2frame._verbs.binding import Query
from r2frame._verbs.keys import Keys

BLUE, ORANGE, DARK, GREY = "#0072b2", "#d55e00", "#222222", "#777777"
_LONGEST = 40


class NotebookFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has loaded its inline backend."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float, title: str) -> Figure:
    figure = NotebookFigure((width, height), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=12)
    return figure


def label(value: Any, longest: int = _LONGEST) -> str:
    """One short line. The middle goes, since names tend to differ at one end."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def key_names(query: Query) -> str:
    return label(", ".join(map(str, query.names["by"])))


def group_labels(keys: Keys, groups: Array) -> list[str]:
    if not keys:
        return ["all rows"] * len(groups)
    return [_joined(parts) for parts in zip(*keys.take(groups).texts(), strict=True)]


def _joined(parts: Sequence[str]) -> str:
    """One label, in which the longest parts give way first."""
    longest = _LONGEST
    while longest > 11 and sum(min(len(part), longest) + 2 for part in parts) > _LONGEST + 2:
        longest -= 1
    return label(", ".join(label(part, longest) for part in parts))


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """Below the axes. The names go in afterwards: matplotlib hides those that start with `_`."""
    line, widths = figure.get_figwidth() * 12, [len(name) + 7 for _, name in entries]
    legend = figure.legend(
        [artist for artist, _ in entries],
        ["-"] * len(entries),
        loc="outside lower center",
        ncols=len(entries) if sum(widths) <= line else max(int(line // max(widths)), 1),
        frameon=False,
        fontsize=9,
    )
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)
