"""The reports' plots, as SVG."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import StringIO
from typing import Any

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e3e7ee",
    "svg.hashsalt": "mt_torch",  # The same figures then give the same file.
    "text.parse_math": False,
}
_MARKERS = "osD^v"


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
