"""The reports' figures, as SVG: plots, and the phrases that made a translation."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from io import StringIO
from itertools import accumulate
from typing import Any, NamedTuple

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e3e7ee",
    "svg.hashsalt": "mt_torch",  # The same figures then give the same file.
    "text.parse_math": False,
}
_MARKERS = "osD^v"
_FONT_SIZE, _PADDING, _GAP, _HEIGHT, _SOURCE_TOP, _TARGET_TOP = 15, 16, 6, 30, 6, 96
_COLOURS = ("#1f77b4", "#d9730d", "#2a9d3f", "#c9353b", "#8a5cc2", "#0e9aa7", "#b5539c", "#7d7d1c")
_NOT_IN_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


class Phrase(NamedTuple):
    """Phrases come in the translation's order."""

    place: int  # among the source's phrases
    source: str
    target: str


def line_plot(
    curves: Mapping[str, Sequence[tuple[float, float]]], x_label: str, y_label: str
) -> str:
    svg = StringIO()
    with _axes(svg, 3.6) as axes:
        for number, (name, points) in enumerate(curves.items()):
            x, y = zip(*sorted(points), strict=True)
            axes.plot(x, y, marker=_MARKERS[number % len(_MARKERS)], label=name)
        axes.set(xlabel=x_label, ylabel=y_label)
    return svg.getvalue()


def dot_plot(series: Mapping[str, Mapping[str, float]], label: str) -> str:
    """One row per name, with a dot for each series. Unlike bars, dots need no axis from zero."""
    rows = list(dict.fromkeys(row for values in series.values() for row in values))
    svg = StringIO()
    with _axes(svg, 1.2 + 0.32 * len(rows)) as axes:
        for number, (name, values) in enumerate(series.items()):
            marker, places = _MARKERS[number % len(_MARKERS)], list(map(rows.index, values))
            axes.plot(list(values.values()), places, marker, label=name)
        axes.set_yticks(range(len(rows)), rows)
        axes.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    return svg.getvalue()


@contextmanager
def _axes(svg: StringIO, height: float) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure(figsize=(7, height), layout="constrained")
        yield figure.subplots()
        figure.legend(loc="outside upper right", ncols=3, frameon=False)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})


def draw_phrases(phrases: Sequence[Phrase]) -> str:
    """An SVG of the source above the translation, each in its own direction of writing."""
    ordered = sorted(phrases)
    sides = [phrase.source for phrase in ordered], [phrase.target for phrase in phrases]
    width = max(sum(_width(text) + _GAP for text in side) for side in sides) + _GAP
    sources, targets = (_centres(side, width) for side in sides)
    shapes = []
    for phrase, target in zip(phrases, targets, strict=True):
        source, colour = sources[phrase.place], _COLOURS[phrase.place % len(_COLOURS)]
        top, middle = _SOURCE_TOP + _HEIGHT, (_SOURCE_TOP + _HEIGHT + _TARGET_TOP) // 2
        curve = f"M{source} {top}C{source} {middle} {target} {middle} {target} {_TARGET_TOP}"
        shapes += [
            f'<path d="{curve}" fill="none" stroke="{colour}" stroke-width="1.6"/>',
            _box(phrase.source, source, _SOURCE_TOP, colour, _direction(sides[0])),
            _box(phrase.target, target, _TARGET_TOP, colour, _direction(sides[1])),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" '
        f'height="{_TARGET_TOP + _HEIGHT + _GAP}" font-family="sans-serif" '
        f'font-size="{_FONT_SIZE}" text-anchor="middle">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(shapes)}</svg>'
    )


def _direction(texts: Sequence[str]) -> str:
    kinds = [unicodedata.bidirectional(letter) for letter in "".join(texts)]
    return "rtl" if kinds.count("R") + kinds.count("AL") > kinds.count("L") else "ltr"


def _width(text: str) -> int:
    """A generous guess, since the reader's font is not known."""
    ems = sum(1.05 if unicodedata.east_asian_width(letter) in "WF" else 0.58 for letter in text)
    return round(ems * _FONT_SIZE) + _PADDING


def _centres(texts: Sequence[str], width: int) -> list[int]:
    sizes = [_width(text) + _GAP for text in texts]
    margin = (width - sum(sizes)) // 2
    centres = [margin + end - size // 2 for end, size in zip(accumulate(sizes), sizes, strict=True)]
    return [width - centre for centre in centres] if _direction(texts) == "rtl" else centres


def _box(text: str, centre: int, top: int, colour: str, direction: str) -> str:
    width = _width(text)
    return (
        f'<rect x="{centre - width // 2}" y="{top}" width="{width}" height="{_HEIGHT}" rx="6" '
        f'fill="{colour}" fill-opacity=".13" stroke="{colour}"/>'
        f'<text x="{centre}" y="{top + 20}" direction="{direction}" unicode-bidi="embed">'
        f"{escape(_NOT_IN_XML.sub(' ', text))}</text>"
    )
